// The same computation in a spelling that a converter gets right.
#include <algorithm>
#include <limits>

#include "lowering/rewrites.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ir/registry.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::lowering {

Replacement swap_comparison(Node& node, Builder& build) {
  return build.op(node.op() == Op::Greater ? Op::Less : Op::LessOrEqual, {node.input(1), node.input(0)});
}

// (a - a % b) / b divides exactly, so the runtime's way of rounding does not matter.
Replacement divide_exactly(Node& div, Builder& build) {
  Value* remainder = build.op(Op::Mod, div.inputs(), {{"fmod", int64_t{1}}});
  return build.op(Op::Div, {build.op(Op::Sub, {div.input(0), remainder}), div.input(1)});
}

Replacement widen_indices(Node& gather, Builder& build) {
  return build.copy(gather, {gather.input(0), build.cast(gather.input(1), DType::Int64)}).output();
}

Replacement drop_unused_indices(Node& max_pool, Builder& build) {
  if (!max_pool.output(1)->uses().empty()) return no_match;
  return build.op(Op::MaxPool, max_pool.inputs(), max_pool.attributes());
}

Replacement narrow_cum_sum(Node& cum_sum, Builder& build) {
  const auto [low, high] = range_of(cum_sum.output());
  if (std::max(-low, high) > std::numeric_limits<int32_t>::max()) return no_match;
  Value* sums = build.copy(cum_sum, {build.cast(cum_sum.input(0), DType::Int32), cum_sum.input(1)}).output();
  return build.cast(sums, DType::Int64);
}

Attributes unwritten_attributes(const Node& node) {
  if (!is_standard(node.op())) return {};
  Attributes attributes = defaults_of(node.op(), node.opset());
  if (node.is({Op::Conv, Op::ConvTranspose, Op::MaxPool, Op::AveragePool})) {
    if (const std::optional<Window> window = window_of(node)) {
      attributes.insert(attributes.end(), {{"kernel_shape", window->kernel}, {"strides", window->strides}});
      if (node.op() != Op::AveragePool || node.opset() >= 19) attributes.push_back({"dilations", window->dilations});
      if (node.get_string("auto_pad") == "NOTSET") attributes.push_back({"pads", window->pads});
    }
  }
  if (node.op() == Op::Transpose) {
    if (const std::optional<Ints> order = permutation_of(node)) attributes.push_back({"perm", *order});
  }
  std::erase_if(attributes, [&](const Attribute& attribute) { return node.attribute(attribute.name); });
  return attributes;
}

Replacement write_attributes(Node& node, Rewriter& build) {
  for (Attribute& attribute : unwritten_attributes(node)) node.set_attribute(std::move(attribute));
  build.touch(node);
  return edited;
}

}  // namespace onnxcut::lowering
