// With `count_include_pad`, ONNX Runtime divides a window that overhangs the padding by the whole kernel's size before
// opset 19, and from then on by the part inside. These keep an AveragePool's results across that opset.
#include "onnxcut/ops/pooling.h"

#include <algorithm>

#include "opset/change.h"

namespace onnxcut {
namespace {

// How much longer the padded input is than the kernel. Pools refuse empty pictures.
Dim room_along(const Node& pool, const Window& window, size_t axis) {
  const Shape* shape = pool.input(0)->shape();
  const size_t rank = window.kernel.size();
  const Dim size = shape && shape->size() == rank + 2 ? (*shape)[axis + 2] : Dim(Symbol{});
  return max(size, 1) + window.pads[axis] + window.pads[rank + axis] - window.kernel[axis];
}

// The most that ceil_mode lets the last window overhang.
int64_t overhang(const Node& pool, const Window& window, size_t axis) {
  const int64_t stride = window.strides[axis];
  const Dim room = room_along(pool, window, axis);
  return (ceil_div(room, stride) * stride - room).constant().value_or(stride - 1);
}

// Absent where the opsets agree.
std::optional<Window> overhanging_window(const Node& pool) {
  if (pool.get_int("count_include_pad", 0) == 0 || pool.get_int("ceil_mode", 0) == 0) return std::nullopt;
  const auto window = explicit_window_of(pool);
  const auto overhangs = [&](int64_t axis) { return overhang(pool, *window, axis) > 0; };
  return window && std::ranges::any_of(iota(std::ssize(window->kernel)), overhangs) ? window : std::nullopt;
}

[[noreturn]] void refuse() { throw Refusal("ONNX Runtime divides its last window by another number there"); }

}  // namespace

void pad_the_overhang(Node& pool, Builder& /*build*/) {
  const auto window = overhanging_window(pool);
  if (!window) return;
  const size_t rank = window->kernel.size();
  Ints pads = window->pads;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window->strides[axis];
    if (stride > 1 && !provably_lt(-stride, room_along(pool, *window, axis))) refuse();
    // Where a window would start in the padding, rounding down drops it as ceil_mode does.
    pads[rank + axis] = std::min(pads[rank + axis] + overhang(pool, *window, axis), window->kernel[axis] - 1);
  }
  for (const char* name : {"auto_pad", "ceil_mode"}) pool.erase_attribute(name);
  pool.set_attribute({"pads", pads});
}

void leave_out_the_overhang(Node& pool, Builder& /*build*/) {
  const auto window = overhanging_window(pool);
  if (!window) return;
  if (std::ranges::max(window->pads) == 0) return pool.erase_attribute("count_include_pad");
  if (!spell_out_dropped_window(pool)) refuse();
}

bool spell_out_dropped_window(Node& pool) {
  const auto attributes = without_dropped_window(pool);
  if (!attributes) return false;
  for (const char* name : {"auto_pad", "ceil_mode"}) pool.erase_attribute(name);
  for (const Attribute& attribute : *attributes) pool.set_attribute(attribute);
  return true;
}

}  // namespace onnxcut
