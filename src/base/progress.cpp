#include "onnxcut/base/progress.h"

#include <chrono>
#include <string>
#include <utility>

namespace onnxcut {
namespace {

thread_local ProgressScope::Listener current_listener;
thread_local std::chrono::steady_clock::time_point next_report;
thread_local std::string last_stage;

}  // namespace

ProgressScope::ProgressScope(Listener listener) : outer_(std::exchange(current_listener, std::move(listener))) {
  next_report = {};
}

ProgressScope::~ProgressScope() { current_listener = std::move(outer_); }

void report_progress(std::string_view stage, size_t done, size_t total) {
  if (!current_listener) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_report && stage == last_stage) return;
  last_stage = stage;
  next_report = now + std::chrono::milliseconds(50);
  current_listener(stage, done, total);
}

}  // namespace onnxcut
