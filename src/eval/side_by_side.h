#pragma once

#include <functional>

namespace onnxcut::eval {

/// Runs both at once. Sessions that `second` opens get a process of their own, so they too run beside those of `first`.
/// Where `first` throws, `second` is stopped.
void run_side_by_side(const std::function<void()>& first, const std::function<void()>& second);

/// Starts the two workers that `run_side_by_side` uses, so that they load ONNX Runtime while this thread goes on.
void start_runtimes();

}  // namespace onnxcut::eval
