// Operators with a sliding window: pools and Col2Im as Gathers, and other ways to write their padding.
#include <algorithm>

#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/pooling.h"

namespace onnxcut::lowering {
namespace {

/// The largest kernel along one axis. Each of its elements, or taps, costs two nodes.
constexpr int64_t most_taps = 64;

/// The node's window, with the padding that `auto_pad` stands for.
std::optional<Window> window_with_pads(const Node& node) {
  std::optional<Window> window = window_of(node);
  if (!window || !window->auto_pad.starts_with("SAME")) return window;
  const std::optional<Ints> pads = same_pads(node, *window);
  if (!pads) return std::nullopt;
  window->pads = *pads;
  return window;
}

/// The places along one axis that each window reads.
struct Taps {
  std::vector<Ints> inside;
  std::vector<double> with_padding;  ///< How many they are together with those in the padding.
};

Taps taps_of(const Window& window, size_t axis, int64_t size, int64_t windows) {
  Taps taps{std::vector<Ints>(windows), std::vector<double>(windows)};
  for (int64_t i = 0; i < windows; ++i) {
    for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
      const int64_t place = i * window.strides[axis] + tap * window.dilations[axis] - window.pads[axis];
      if (place >= 0 && place < size) taps.inside[i].push_back(place);
      if (place < size + window.pads[window.kernel.size() + axis]) ++taps.with_padding[i];
    }
  }
  return taps;
}

/// A window with fewer taps than the others repeats its first for a maximum, and reads a zero for a sum.
Value* reduce_windows(Builder& build, Op op, Value* x, int64_t axis, const std::vector<Ints>& windows) {
  const size_t most = std::max<size_t>(std::ranges::max(windows, {}, &Ints::size).size(), 1);
  const int64_t zero = size_of(x, axis);
  if (op == Op::Add && std::ranges::min(windows, {}, &Ints::size).size() < most) {
    Ints slab = *x->sizes();
    slab[axis] = 1;
    x = build.concat({x, build.filled(x->dtype(), slab, 0)}, axis);
  }
  Value* result = nullptr;
  for (size_t tap = 0; tap < most; ++tap) {
    Ints places;
    for (const Ints& window : windows)
      places.push_back(tap < window.size() ? window[tap] : op == Op::Add ? zero : window[0]);
    Value* term = build.gather(x, build.ints(places), axis);
    result = result ? build.op(op, {result, term}) : term;
  }
  return result;
}

}  // namespace

Replacement lower_pool(Node& pool, Builder& build) {
  const std::optional<Window> window = window_with_pads(pool);
  Value* x = pool.input(0);
  const int64_t power = pool.op() == Op::LpPool ? pool.get_int("p") : 0;
  if (!window || pool.output(1) || !is_float(x->dtype()) || !has_elements(x) || !has_elements(pool.output()) ||
      std::ranges::max(window->kernel) > most_taps)
    return no_match;
  std::vector<Taps> taps;
  for (int64_t axis = 2; axis < x->rank(); ++axis) {
    taps.push_back(taps_of(*window, axis - 2, size_of(x, axis), size_of(pool.output(), axis)));
    if (std::ranges::any_of(taps.back().inside, &Ints::empty)) return no_match;
  }
  if (power > 0) x = build.with(Op::Pow, build.op(Op::Abs, {x}), static_cast<double>(power));
  for (int64_t axis = 2; axis < x->rank(); ++axis) {
    auto& [inside, counts] = taps[axis - 2];
    x = reduce_windows(build, pool.op() == Op::MaxPool ? Op::Max : Op::Add, x, axis, inside);
    if (pool.op() != Op::AveragePool) continue;
    if (pool.get_int("count_include_pad") == 0) std::ranges::transform(inside, counts.begin(), &Ints::size);
    Ints along(*x->rank() - axis, 1);
    along[0] = std::ssize(counts);
    x = build.op(Op::Div, {x, build.constant(Tensor::from_doubles(x->dtype(), along, counts))});
  }
  return power > 0 ? build.with(Op::Pow, x, 1 / static_cast<double>(power)) : x;
}

// One axis at a time, [kernel, blocks] becomes [size]: each place adds up the pairs that land on it.
Replacement lower_col2im(Node& node, Builder& build) {
  const std::optional<Ints> image = known_ints(node.input(1)), kernel = known_ints(node.input(2));
  Value* x = node.input(0);
  if (!image || !kernel || !has_elements(x) || !has_elements(node.output()) || std::ranges::max(*kernel) > most_taps)
    return no_match;
  const size_t axes = image->size();
  const Ints strides = node.get_ints("strides", Ints(axes, 1)), dilations = node.get_ints("dilations", Ints(axes, 1));
  const Ints pads = node.get_ints("pads", Ints(2 * axes, 0));
  Ints blocks;
  for (size_t i = 0; i < axes; ++i)
    blocks.push_back(((*image)[i] + pads[i] + pads[axes + i] - dilations[i] * ((*kernel)[i] - 1) - 1) / strides[i] + 1);
  // The layout is [channels, kernel axes to do, block axes to do, image axes done], and the last axis goes first.
  int64_t done = 1;
  for (size_t i = axes; i-- > 0;) {
    const int64_t earlier = element_count({blocks.begin(), blocks.begin() + static_cast<int64_t>(i)});
    x = build.transpose(build.reshape(x, {-1, (*kernel)[i], earlier, blocks[i] * done}), {0, 2, 1, 3});
    std::vector<Ints> pairs((*image)[i]);
    for (int64_t pair = 0; pair < (*kernel)[i] * blocks[i]; ++pair) {
      const int64_t place = pair % blocks[i] * strides[i] + pair / blocks[i] * dilations[i] - pads[i];
      if (place >= 0 && place < (*image)[i]) pairs[place].push_back(pair);
    }
    x = reduce_windows(build, Op::Add, build.reshape(x, {-1, (*kernel)[i] * blocks[i], done}), 1, pairs);
    done *= (*image)[i];
  }
  return build.reshape(x, *node.output()->sizes());
}

Replacement write_pads(Node& node, Rewriter& build) {
  const std::optional<Window> window = window_with_pads(node);
  if (!window || window->auto_pad == "NOTSET" || node.get_int("ceil_mode") != 0) return no_match;
  node.erase_attribute("auto_pad");
  node.set_attribute({"pads", window->pads});
  build.touch(node);
  return edited;
}

std::optional<Ints> padding_read_by(const Node& pool) {
  const std::optional<Window> window = window_of(pool);
  const std::optional<Ints> in = pool.input(0)->sizes(), out = pool.output()->sizes();
  if (!window || window->auto_pad != "NOTSET" || !in || !out) return std::nullopt;
  Ints pads = window->pads;
  const size_t axes = window->kernel.size();
  for (size_t i = 0; i < axes; ++i) {
    const int64_t reach = ((*out)[i + 2] - 1) * window->strides[i] + (window->kernel[i] - 1) * window->dilations[i] + 1;
    pads[axes + i] = std::max<int64_t>(reach - pads[i] - (*in)[i + 2], 0);
  }
  return pads;
}

Replacement pad_before_pool(Node& pool, Builder& build) {
  const std::optional<Ints> read = padding_read_by(pool);
  if (!read || pool.output(1)) return no_match;
  const Window window = window_of(pool).value();
  // Zeros and copies of the edge change no maximum, provided that each window also covers the edge itself.
  if (std::ranges::any_of(window.dilations, [](int64_t dilation) { return dilation != 1; })) return no_match;
  const bool averages = pool.op() == Op::AveragePool;
  if (averages &&
      (pool.get_int("count_include_pad") == 0 || !std::ranges::equal(*read, window.pads, std::less_equal())))
    return no_match;
  Ints pads = *read;
  for (const size_t place : {window.kernel.size(), size_t{0}}) pads.insert(pads.begin() + place, 2, 0);
  Value* padded = build.pad(pool.input(0), pads, averages || range_of(pool.input(0)).low >= 0 ? "constant" : "edge");
  return build.op(pool.op(), {padded}, {{"kernel_shape", window.kernel}, {"strides", window.strides}});
}

}  // namespace onnxcut::lowering
