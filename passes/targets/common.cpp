#include <algorithm>

#include "nms/block.h"
#include "targets/limits.h"

namespace onnxcut::targets {
namespace {

bool is_static(const Value* value) { return !value || value->sizes(); }

/// Only the first node of a dynamic stretch is at fault. NMS is none where a Reshape fixes its result.
bool starts_dynamic_shape(const Node& node, const Context& /*context*/) {
  if (std::ranges::all_of(node.outputs(), is_static)) return false;
  if (node.op() == Op::NonMaxSuppression) return !is_full_nms(node);
  return std::ranges::all_of(node.inputs(), [](const Value* input) { return is_static(input) || input->is_input(); });
}

}  // namespace

Limit custom_operators() {
  return {"custom_operator",
          {Op::Other},
          "an operator outside the standard needs an implementation of its own",
          [](const Node& node, const Context& context) { return !context.model().function_of(node); }};
}

Limits with_static_shapes(const Limits& own) {
  Limits limits{
      {.name = "dynamic_shape",
       .reason = "a shape is known only at run time; an input's needs --input-shape",
       .applies = starts_dynamic_shape,
       .goes_with_static = true},
      {.name = "control_flow",
       .operators = {Op::If},
       .reason = "a branch is chosen at run time",
       .goes_with_static = true},
      {.name = "loop",
       .operators = {Op::Loop},
       .reason = "a loop is left to the runtime; a long one whose iterations depend on each other is an error",
       .goes_with_static = true}};
  limits.insert(limits.end(), own.begin(), own.end());
  return limits;
}

Limits onnxruntime_limits() { return {custom_operators()}; }

}  // namespace onnxcut::targets
