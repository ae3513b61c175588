#include "onnxcut/passes/pads.h"

#include <algorithm>

#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/passes/functions.h"

namespace onnxcut {
namespace {

bool is_pool(const Node& node) { return node.is({Op::MaxPool, Op::AveragePool, Op::LpPool}); }

/// The padding of one axis, both sides together, under SAME_UPPER or SAME_LOWER. It is negative where windows skip the
/// end.
int64_t total_padding(const Node& node, const Window& window, size_t axis) {
  const int64_t stride = window.strides[axis];
  const int64_t reach = (window.kernel[axis] - 1) * window.dilations[axis] + 1;
  if (node.op() == Op::ConvTranspose)
    return reach + node.get_ints("output_padding", Ints(window.kernel.size())).at(axis) - stride;
  if (stride == 1) return reach - 1;
  const Shape* shape = node.input(0)->shape();
  const auto size = shape && axis + 2 < shape->size() ? (*shape)[axis + 2].constant() : std::nullopt;
  if (!size && reach == 1 && !is_pool(node)) return 0;
  if (!size) {
    // A size such as 2*n leaves the same remainder whatever n is.
    const bool is_multiple = shape && axis + 2 < shape->size() && exact_div((*shape)[axis + 2], stride);
    if (is_multiple) return reach - stride;
    throw RequestError("the pads of ", describe(node), " depend on the size of its input; fix that with --input-shape");
  }
  return ((*size + stride - 1) / stride - 1) * stride + reach - *size;
}

std::optional<Ints> same_pads(const Node& node, const Window& window) {
  const size_t rank = window.kernel.size();
  Ints pads(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t total = total_padding(node, window, axis);
    // ONNX Runtime's pools ignore dilations here, and it crops where the specification would not pad.
    if (is_pool(node) && window.dilations[axis] > 1 && window.kernel[axis] > 1) return std::nullopt;
    if (total < 0) {
      const int64_t shift = window.auto_pad == "SAME_UPPER" ? total / 2 : (total + 1) / 2;
      if (shift != 0 || node.op() == Op::ConvTranspose) return std::nullopt;
      continue;
    }
    pads[axis] = window.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    pads[axis + rank] = total - pads[axis];
  }
  return pads;
}

bool has_auto_pad(const Node* node) {
  if (!is_pool(*node) && !node->is({Op::Conv, Op::ConvInteger, Op::QLinearConv, Op::ConvTranspose})) return false;
  const auto* mode = node->find<std::string>("auto_pad");
  return mode ? *mode != "NOTSET" && !mode->empty() : node->attribute("auto_pad") != nullptr;
}

/// False where the node is left alone.
bool spell_out(Node& node) {
  const std::optional<Window> window = window_of(node);
  if (!window || node.attribute("output_shape")) return false;
  const bool is_same = window->auto_pad == "SAME_UPPER" || window->auto_pad == "SAME_LOWER";
  if (!is_same && window->auto_pad != "VALID") return false;
  const std::optional<Ints> pads = is_same ? same_pads(node, *window) : Ints(2 * window->kernel.size());
  if (!pads) return false;
  node.erase_attribute("auto_pad");
  if (is_same) node.erase_attribute("ceil_mode");
  node.set_attribute({"pads", *pads});
  return true;
}

}  // namespace

std::vector<const Node*> make_pads_explicit(Model& model) {
  // In a function, the pads depend on the sizes of each call.
  const auto hides_one = [](const Function& function) {
    return std::ranges::any_of(function.body->all_nodes(), has_auto_pad);
  };
  if (std::ranges::any_of(model.functions, hides_one)) {
    inline_functions(model);
    infer_shapes(model);
  }
  std::vector<const Node*> left;
  for (Node* node : model.graph().all_nodes()) {
    if (has_auto_pad(node) && !spell_out(*node)) left.push_back(node);
  }
  return left;
}

}  // namespace onnxcut
