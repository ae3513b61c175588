#pragma once

#include "onnxcut/ops/views.h"

namespace onnxcut {

/// The window of a convolution or a pool, where its padding is written out.
std::optional<Window> explicit_window_of(const Node& node);

/// ONNX Runtime refuses a pool whose padding reaches its kernel's size.
bool fits_pool(const Window& window);

/// With ceil_mode, runtimes drop a last window that would start in the padding, and stock inference before opset 22
/// counts it. For such a pool, these are attributes without ceil_mode that give the same results, and on which all
/// agree.
std::optional<Attributes> without_dropped_window(const Node& pool);

}  // namespace onnxcut
