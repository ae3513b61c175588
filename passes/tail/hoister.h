#pragma once

#include <map>

#include "onnxcut/rewrite/builder.h"

namespace onnxcut {

/// Builds a slice, a Gather or the like of a static tensor as near to the tensor's sources as it can be, so that the
/// nodes between work on fewer elements. The old nodes stay as they are.
class Hoister {
 public:
  /// Elements `start` up to `end` along `axis` of `source`.
  struct Span {
    Value* source;
    int64_t axis, start, end;
  };
  using AlongAxis = std::function<Value*(Value* x, int64_t axis)>;

  /// `keeps_order` names the unary operators that neither a slice nor a maximum needs to wait for.
  Hoister(Builder& build, std::function<bool(Op)> keeps_order) : build_(build), keeps_order_(std::move(keeps_order)) {}

  /// Starts a new walk. Each is bounded, since it could grow exponentially where tensors are shared.
  void restart() { visits_left_ = 256; }
  /// Null once the walk has been long enough, or where the node has a tensor of no fixed shape.
  const Node* producer_of(const Value* x);

  /// What `x` is a slice of, if it is one.
  static std::optional<Span> span_of(const Value& x);
  /// The span as a tensor. Hoisting it separates the boxes from the scores where an export has concatenated them.
  Value* sliced(const Span& span);
  /// `x`, with the slice behind its reshapes and transposes hoisted.
  Value* unpacked(Value* x);
  /// Gather(x, indices) along an axis, for indices of rank 1.
  Value* gathered(Value* x, Value* indices, int64_t axis);

  /// Applies work along `axis` to the operands of a node that only lays them out, or keeps their order; else null.
  Value* on_operands(const Node& node, int64_t axis, const AlongAxis& apply);
  /// The same view of what `replace` gives for the tensors behind it; null where it gives null for one of them.
  Value* through_views(Value* x, const std::function<Value*(Value*)>& replace);
  /// The same view of the logits, where `scores` are all results of Sigmoid; else null.
  Value* logits_of(Value* scores);

 private:
  Value* gathered_before(const Node& node, const Value& result, Value* indices, int64_t axis);

  Builder& build_;
  std::function<bool(Op)> keeps_order_;
  int visits_left_ = 256;
  std::map<std::tuple<Value*, Value*, int64_t>, Value*> gathers_;
};

}  // namespace onnxcut
