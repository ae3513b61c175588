// Rules for the padding of convolutions and pools.
#include <algorithm>
#include <cmath>
#include <limits>

#include "infer/layers.h"
#include "onnxcut/infer/range.h"
#include "ops/pooling.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"

namespace onnxcut {
namespace {

bool counts_padding(const Node& node) { return node.get_int("count_include_pad") != 0; }

// Whether the node would treat more padding of its own like elements of this value.
bool pads_with(const Node& node, const Window& window, double fill, int64_t opset) {
  if (node.op() == Op::Conv) return fill == 0;
  if (node.get_int("ceil_mode") != 0 || std::ranges::max(window.dilations) > 1) return false;
  if (node.op() == Op::MaxPool) return node.outputs().size() == 1 && fill == -std::numeric_limits<double>::infinity();
  return fill == 0 && opset >= 7 && (counts_padding(node) || std::ranges::max(window.pads) == 0);
}

// ONNX Runtime pools no empty image, and divides a window that overhangs the padding by the whole kernel's size.
bool pools_alike(const Node& pool, const Value* x, const Window& window) {
  const size_t rank = window.kernel.size();
  if (!fits_pool(window) || x->rank() != std::ssize(window.kernel) + 2 || !is_spatially_nonempty(x)) return false;
  for (size_t i = 0; i < rank && pool.op() == Op::AveragePool; ++i) {
    const Dim padded = max(x->shape()->at(i + 2), 1) + window.pads[i] + window.pads[rank + i];
    if (window.strides[i] > 1 && !provably_le(window.kernel[i], padded)) return false;
  }
  return true;
}

// The node's window with the constant padding before it taken in; absent where that is not only spatial.
std::optional<Window> window_with(const Node& node, const Padding& padding) {
  auto window = explicit_window_of(node);
  if (!window || padding.mode != "constant" || !padding.fill) return std::nullopt;
  const size_t rank = window->kernel.size();
  for (const size_t end : {0, 1}) {
    const auto sizes = constants(end == 0 ? padding.before : padding.after);
    if (!sizes || sizes->size() != rank + 2 || (*sizes)[0] != 0 || (*sizes)[1] != 0) return std::nullopt;
    if (std::ranges::min(*sizes) < 0 || std::ranges::max(*sizes) > std::numeric_limits<int32_t>::max())
      return std::nullopt;
    for (size_t i = 0; i < rank; ++i) window->pads[end * rank + i] += (*sizes)[i + 2];
  }
  return window;
}

Replacement fuse_pad(Node& node, Rewriter& build) {
  const Node* pad = node.input(0)->producer_if(Op::Pad);
  const auto padding = pad && !is_quantized(*pad) ? padding_of(*pad) : std::nullopt;
  const auto window = padding ? window_with(node, *padding) : std::nullopt;
  if (!window) return no_match;
  if (!pads_with(node, *explicit_window_of(node), *padding->fill, build.opset()))
    return build.decline("its own padding has another effect");
  if (node.op() != Op::Conv && !pools_alike(node, pad->input(0), *window))
    return build.decline("the input may be empty or too small, or the padding is as wide as the kernel");
  if (node.op() == Op::AveragePool && !counts_padding_correctly(*window, false, pad->input(0), build.opset()))
    return build.decline("ONNX Runtime 1.24 miscounts such uneven padding");
  node.erase_attribute("auto_pad");
  node.set_attribute({"pads", window->pads});
  if (node.op() == Op::AveragePool) node.set_attribute({"count_include_pad", int64_t{1}});
  build.set_input(node, 0, pad->input(0));
  return edited;
}

// Up to opset 20, ONNX Runtime 1.24's optimizer puts any padding of 0 into a pool, also where that changes the results.
// Another opset, explicit pads or a removed node can lead to that pattern. A padding of -0 is not matched.
Replacement keep_pad_separate(Node& pool, Rewriter& build) {
  Node* pad = build.opset() >= 11 && build.opset() <= 20 ? sole_producer(pool.input(0), {Op::Pad}) : nullptr;
  const auto padding = pad && !is_quantized(*pad) ? padding_of(*pad) : std::nullopt;
  const auto window = padding ? window_with(pool, *padding) : std::nullopt;
  if (!window || *padding->fill != 0 || std::signbit(*padding->fill)) return no_match;
  Value* x = pad->input(0);
  const bool pads_alike =
      pool.op() == Op::MaxPool ? range_of(x).low >= 0 : counts_padding_correctly(*window, false, x, build.opset());
  if (pads_alike && fits_pool(*window) && pool.get_int("ceil_mode") == 0) return no_match;
  if (!is_float(x->dtype()) || (pool.op() == Op::MaxPool && sign_of_zero_matters(pool.output()))) return no_match;
  Value* padded = with_inputs(*pad, {x, pad->input(1), build.scalar(x->dtype(), -0.0), pad->input(3)}, build).output();
  build.replace(pad->output(), padded);
  return edited;
}

Replacement spell_out_ceil_mode(Node& pool, Rewriter& build) {
  auto attributes = without_dropped_window(pool);
  if (!attributes) return no_match;
  return named_after(pool, build.node(pool.op(), pool.inputs(), std::move(*attributes), pool.outputs().size()))
      .outputs();
}

Replacement drop_unit_pool(Node& pool, Rewriter& /*build*/) {
  const auto window = window_of(pool);
  if (!window || std::ranges::max(window->kernel) > 1 || std::ranges::max(window->strides) > 1) return no_match;
  return window->pads == Ints(window->pads.size(), 0) && !is_quantized(pool) ? pool.input(0) : no_match;
}

}  // namespace

Rules window_rules() {
  using enum Op;
  return {
      {"fuse_pad",
       "Conv(Pad(x)) = Conv<pads>(x); pools likewise, where that is exact",
       {AveragePool, Conv, MaxPool},
       fuse_pad},
      {"keep_pad_separate",
       "Pool(Pad(x, 0)) = Pool(Pad(x, -0)), where ONNX Runtime would fuse the two wrongly",
       {AveragePool, MaxPool},
       keep_pad_separate,
       Exactness::ChangesRounding},
      {"spell_out_ceil_mode",
       "Pool<ceil_mode>(x) = Pool<pads>(x), where ceil_mode drops a window",
       {AveragePool, LpPool, MaxPool},
       spell_out_ceil_mode},
      {"drop_unit_pool",
       "AveragePool<kernel 1, stride 1>(x) = x",
       {AveragePool},
       drop_unit_pool,
       Exactness::ChangesRounding},
  };
}

}  // namespace onnxcut
