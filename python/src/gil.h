#pragma once

#include <nanobind/nanobind.h>

#include <functional>

namespace onnxcut::python {

namespace nb = nanobind;

/// Held, with the GIL, around whatever may let go of it: long work, and any call of Python code.
///
/// An exiting Python ends each daemon thread at the point where it next asks for the GIL, which C++ frames do not
/// survive. So the exit waits for these, and they raise SystemExit in other threads from then on.
class ExitGuard {
 public:
  ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard() { --count_; }

  /// For atexit.
  static void stop_other_threads();

 private:
  size_t& count_;
};

/// Runs `work` without the GIL. It stops where a signal handler raises, as that of Ctrl-C does, or Python exits.
void without_gil(const std::function<void()>& work);

}  // namespace onnxcut::python
