#include "static/obstacle.h"

#include <algorithm>

#include "analysis/operators.h"
#include "analysis/walks.h"
#include "onnxcut/base/text.h"
#include "tail/recognize.h"

namespace onnxcut {
namespace {

bool holds_batch(const Value& sizes) {
  const auto is_from_data = [](const Dim& size) {
    return size.depends_on(Origin::Data) || size.depends_on(Origin::Unknown);
  };
  return sizes.facts.elements && !constants(*sizes.facts.elements) &&
         std::ranges::none_of(*sizes.facts.elements, is_from_data);
}

}  // namespace

Values shape_operands(const Node& node) {
  switch (node.op()) {
    case Op::ConstantOfShape:
    case Op::Range: return node.inputs();
    case Op::Expand:
    case Op::OneHot:
    case Op::Pad:
    case Op::Reshape:
    case Op::Split:
    case Op::Tile:
    case Op::TopK: return {node.input(1)};
    case Op::Resize: return {node.input(2), node.input(3)};
    case Op::Slice: return {node.input(1), node.input(2), node.input(3), node.input(4)};
    default: return {};
  }
}

std::optional<std::string> obstacle_in(const Node& node) {
  if (tail::is_in_fixed_shape_nms(node)) return std::nullopt;
  // A recipe may have declared the operator, or the shapes of its results.
  const auto is_declared = [](const Value* output) { return !output || output->shape(); };
  if (is_opaque(node) && !std::ranges::all_of(node.outputs(), is_declared)) {
    return "it is not a standard operator, so the shape of its result cannot be derived";
  }
  const bool reads_batch = node.op() == Op::Shape && !node.input(0)->sizes() && has_shape_from_inputs(node.input(0));
  if (node.is({Op::Compress, Op::If, Op::Loop, Op::NonZero, Op::Shape, Op::Size, Op::Unique}) && !reads_batch) {
    return "its result depends on the data in a way that has no static form";
  }
  for (const Value* output : node.outputs()) {
    if (output && output->facts.onnx_inference_differs)
      return "ONNX's shape inference and ONNX Runtime disagree on its shape";
    if (!has_shape_from_inputs(output)) return cat("its result is ", printable(to_string(output->facts.type)));
  }
  const auto is_computed = [&node](const Value* operand) {
    return operand && !operand->constant() && (node.op() == Op::TopK || !holds_batch(*operand));
  };
  if (std::ranges::any_of(shape_operands(node), is_computed)) return "its sizes are computed at run time";
  return std::nullopt;
}

}  // namespace onnxcut
