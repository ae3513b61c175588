#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace onnxcut {

/// While the scope lives, the listener gets this thread's progress reports, and may throw to stop the work.
class ProgressScope {
 public:
  using Listener = std::function<void(std::string_view stage, size_t done, size_t total)>;

  explicit ProgressScope(Listener listener);
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;
  ~ProgressScope();

 private:
  Listener outer_;
};

/// Cheap enough to call once for each node: the listener is called for each new stage, and then twenty times a second.
void report_progress(std::string_view stage, size_t done, size_t total);

}  // namespace onnxcut
