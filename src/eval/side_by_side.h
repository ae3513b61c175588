#pragma once

#include <functional>

namespace onnxcut::eval {

/// Runs both at once. Sessions that `second` opens get a process of their own, so they too run beside those of `first`.
/// Where `first` throws, `second` is stopped.
void run_side_by_side(const std::function<void()>& first, const std::function<void()>& second);

}  // namespace onnxcut::eval
