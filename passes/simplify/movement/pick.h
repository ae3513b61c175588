#pragma once

#include "onnxcut/rewrite/builder.h"
#include "onnxcut/rewrite/rule.h"

namespace onnxcut::movement {

/// Positions along one axis of a tensor: what a Slice, an output of a Split and a Gather by constants have in common.
struct Pick {
  Value* source = nullptr;  ///< Its rank is known.
  int64_t axis = 0;
  Dim start, count;
  int64_t step = 1;
  Ints list;                ///< The positions, where they are not evenly spaced; then `start` and `step` mean nothing.
  bool drops_axis = false;  ///< As a Gather by a scalar does.

  static Pick at(Value* source, int64_t axis, const Ints& positions, bool drops_axis = false);

  const Dim& source_size() const { return source->shape()->at(axis); }
  Shape shape() const;
  /// Where they are numbers, and few enough to list.
  std::optional<Ints> positions() const;
  bool is_run() const { return list.empty() && (step == 1 || count == 1); }
  bool is_whole() const { return is_run() && start == 0 && count == source_size(); }
  bool has_positions_of(const Pick& other) const;

  /// Whether `take` can do it in at most one node, with constant operands.
  bool can_take() const;
  Value* take(Builder& build) const;
  double likely_work() const;
};

std::optional<Pick> pick_of(const Value* value);

/// The positions of `outer` among those of `inner`, as one pick from the source of `inner`.
std::optional<Pick> compose(const Pick& inner, const Pick& outer);

/// For a rule on a Slice, Split or Gather: replaces each output that is read by what `replace` returns, unless null.
Replacement replace_picks(const Node& node, const std::function<Value*(const Pick&)>& replace);

}  // namespace onnxcut::movement
