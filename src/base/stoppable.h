#pragma once

#include <functional>

/// Lets the listener of a ProgressScope stop work that has no progress of its own to report.
namespace onnxcut {

/// Reports this thread's last progress again.
void repeat_progress();

/// Where there is a listener, runs `work` on a thread of its own and repeats the progress meanwhile. When the listener
/// throws, `work` is waited for. Its own reports are not heard, but the next one stops it.
void run_stoppable(const std::function<void()>& work);

/// Runs `work` on a thread of its own in the same way, and `meanwhile` on this one. Where that throws, `work` is
/// stopped.
void run_beside(const std::function<void()>& work, const std::function<void()>& meanwhile);

}  // namespace onnxcut
