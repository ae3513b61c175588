#include "lowering/saturate.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/infer/range.h"

namespace onnxcut::lowering {
namespace {

// A saturated value stays beyond every bound, even after the largest offset at each step.
constexpr double saturated = 1 << 30, largest_operand = 1 << 24;
constexpr int most_steps = 16;

/// The ends at which a value may have been saturated.
struct Ends {
  bool low, high;
};

bool other_operands_are_small(const Use& use) {
  for (size_t i = 0; i < use.node->inputs().size(); ++i) {
    if (i == use.index || !use.node->input(i)) continue;
    const ValueRange range = range_of(use.node->input(i));
    if (range.low < -largest_operand || range.high > largest_operand) return false;
  }
  return true;
}

bool hides_saturation(const Value& value, Ends ends, int steps) {
  if (!ends.low && !ends.high) return true;
  if (steps == most_steps) return false;
  return std::ranges::all_of(value.uses(), [&](const Use& use) {
    const Node& node = *use.node;
    const auto passes_on = [&](Ends left) {
      return std::ranges::all_of(results_of(node),
                                 [&](const Value* result) { return hides_saturation(*result, left, steps + 1); });
    };
    if (reads_only_shape(node)) return true;
    if (moves_data(node)) return use.index == 0 && node.op() != Op::Cast && passes_on(ends);
    if (!other_operands_are_small(use)) return false;
    switch (node.op()) {
      case Op::Equal:
      case Op::Greater:
      case Op::GreaterOrEqual:
      case Op::Less:
      case Op::LessOrEqual: return true;
      case Op::Add: return passes_on(ends);
      case Op::Sub: return passes_on(use.index == 0 ? ends : Ends{ends.high, ends.low});
      case Op::Max: return passes_on({ends.low && node.inputs().size() == 1, ends.high});
      case Op::Min: return passes_on({ends.low, ends.high && node.inputs().size() == 1});
      case Op::Clip: return use.index == 0 && passes_on({ends.low && !node.input(1), ends.high && !node.input(2)});
      default: return false;
    }
  });
}

}  // namespace

bool needs_saturation(const Node& cast) {
  const DType from = cast.input(0)->dtype();
  if ((from != DType::Float32 && from != DType::Float64) || cast.output()->dtype() != DType::Int64) return false;
  const ValueRange range = range_of(cast.input(0));
  const Ends ends{.low = (range.low < -saturated), .high = (range.high > saturated)};
  return (ends.low || ends.high) && hides_saturation(*cast.output(), ends, 0);
}

Replacement saturate_cast(Node& cast, Builder& build) {
  if (!needs_saturation(cast)) return no_match;
  return build.cast(build.clip(cast.input(0), -saturated, saturated), DType::Int64);
}

}  // namespace onnxcut::lowering
