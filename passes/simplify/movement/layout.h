#pragma once

#include "onnxcut/rewrite/builder.h"

namespace onnxcut::movement {

/// The nodes that convert a value from one layout to another, at the border of a region (see region.cpp).
struct Crossing {
  Value* from;
  int nodes;
  double work;  ///< The elements that it moves.
  std::function<Value*(Builder&, Value*)> build;
};

/// Another way to lay out the tensors that some operators work on: transposed, or reshaped.
class Relayout {
 public:
  Relayout() = default;
  Relayout(const Relayout&) = delete;
  Relayout& operator=(const Relayout&) = delete;
  virtual ~Relayout() = default;

  /// Whether the node can work in the new layout.
  virtual bool admits(const Node& node) const = 0;
  /// The node anew, on operands in the new layout.
  virtual const Node& rebuild(const Node& node, const Values& inputs, Builder& build) const = 0;
  /// To an operand in the new layout, from the operand or from what it was moved from.
  virtual std::optional<Crossing> enter(Value* operand) const = 0;
  /// From a result in the new layout to what `consumer` makes of it, or without one to the result as it was.
  virtual std::optional<Crossing> leave(Value* result, const Node* consumer) const = 0;
};

/// The change that a Transpose or a reshaping makes, or with `forwards` false the one that undoes it. May be null.
std::unique_ptr<Relayout> relayout_of(const Node& layout_change, bool forwards, int64_t opset);

/// How many of its first inputs are laid out like its outputs; 0 if it works in no other layout.
size_t operand_count(const Node& node);

}  // namespace onnxcut::movement
