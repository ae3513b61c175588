#include "onnxcut/base/progress.h"

#include <chrono>
#include <future>
#include <string>
#include <thread>
#include <utility>

#include "base/stoppable.h"

namespace onnxcut {
namespace {

constexpr std::chrono::milliseconds report_interval(50);

struct Progress {
  std::string stage = "working";
  size_t done = 0, total = 0;
};

/// Not a std::exception, so that nothing takes it for a failure that it can work around.
struct Stopped {};

thread_local ProgressScope::Listener current_listener;
thread_local std::chrono::steady_clock::time_point next_report;
thread_local Progress last_report;

}  // namespace

ProgressScope::ProgressScope(Listener listener) : outer_(std::exchange(current_listener, std::move(listener))) {
  next_report = {};
  if (!outer_) last_report = {};
}

ProgressScope::~ProgressScope() { current_listener = std::move(outer_); }

void report_progress(std::string_view stage, size_t done, size_t total) {
  if (!current_listener) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_report && stage == last_report.stage) return;
  last_report = {std::string(stage), done, total};
  next_report = now + report_interval;
  current_listener(stage, done, total);
}

void repeat_progress() {
  const Progress last = last_report;
  report_progress(last.stage, last.done, last.total);
}

void run_stoppable(const std::function<void()>& work) {
  current_listener ? run_beside(work, [] {}) : work();
}

void run_beside(const std::function<void()>& work, const std::function<void()>& meanwhile) {
  std::packaged_task<void(std::stop_token)> task([&work](const std::stop_token& stop) {
    const ProgressScope scope([&stop](std::string_view, size_t, size_t) {
      if (stop.stop_requested()) throw Stopped();  // NOLINT(hicpp-exception-baseclass)
    });
    work();
  });
  std::future<void> result = task.get_future();
  const std::jthread worker(std::move(task));
  meanwhile();
  while (result.wait_for(report_interval) == std::future_status::timeout) repeat_progress();
  result.get();
}

}  // namespace onnxcut
