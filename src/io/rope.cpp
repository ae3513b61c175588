#include "io/rope.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "onnxcut/base/progress.h"

namespace onnxcut::io {
namespace {

/// Below this, a tensor is not worth a write of its own.
constexpr size_t splice_bytes = 1024;
/// Deferred tensors are computed side by side only while they fit in this much memory together.
constexpr size_t memory_budget = size_t{128} << 20;
constexpr size_t bytes_per_thread = size_t{4} << 20;

struct Job {
  size_t offset;
  const Tensor* tensor;

  size_t memory() const { return tensor->is_deferred() ? tensor->byte_size() : 0; }
};

/// Hands tensors to threads in order, within the memory budget, and stops at the first failure.
class JobQueue {
 public:
  JobQueue(const std::vector<Job>& jobs, const Rope::Sink& sink, size_t total)
      : jobs_(jobs), sink_(sink), total_(total) {}

  void work() noexcept {
    try {
      while (const Job* job = take()) {
        size_t offset = job->offset;
        job->tensor->stream([&](std::string_view piece) {
          report_progress("writing", offset, total_);
          sink_(offset, piece);
          offset += piece.size();
        });
        const std::scoped_lock lock(mutex_);
        memory_ -= job->memory();
        changed_.notify_all();
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const Job* take() {
    std::unique_lock lock(mutex_);
    const auto over = [this] { return failure_ || next_ == jobs_.size(); };
    changed_.wait(lock, [&] { return over() || memory_ == 0 || memory_ + jobs_[next_].memory() <= memory_budget; });
    if (over()) return nullptr;
    memory_ += jobs_[next_].memory();
    return &jobs_[next_++];
  }

  const std::vector<Job>& jobs_;
  const Rope::Sink& sink_;
  size_t total_, next_ = 0, memory_ = 0;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace

void Rope::append(const Tensor& tensor) {
  if (tensor.byte_size() < splice_bytes) {
    tensor.stream([this](std::string_view piece) { text_ += piece; });
    return;
  }
  splices_.push_back({text_.size(), tensor});
  spliced_bytes_ += tensor.byte_size();
}

void Rope::insert(const Mark& at, std::string_view bytes) {
  text_.insert(at.text, bytes);
  for (size_t i = at.splices; i < splices_.size(); ++i) splices_[i].at += bytes.size();
}

void Rope::write(const Sink& sink) const {
  std::vector<Job> jobs;
  size_t written = 0, offset = 0, deferred_bytes = 0;
  const auto write_text = [&](size_t end) {
    if (end > written) sink(offset, std::string_view(text_).substr(written, end - written));
    offset += end - written;
    written = end;
  };
  for (const Splice& splice : splices_) {
    write_text(splice.at);
    deferred_bytes += jobs.emplace_back(offset, &splice.tensor).memory();
    offset += splice.tensor.byte_size();
  }
  write_text(text_.size());
  if (jobs.empty()) return;

  JobQueue queue(jobs, sink, size());
  {
    const size_t threads = std::min<size_t>(std::thread::hardware_concurrency(), 1 + deferred_bytes / bytes_per_thread);
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < threads; ++i) helpers.emplace_back([&queue] { queue.work(); });
    queue.work();
  }
  queue.rethrow();
}

void Rope::copy_to(char* buffer) const {
  write([buffer](size_t offset, std::string_view piece) { piece.copy(buffer + offset, piece.size()); });
}

std::string Rope::flatten() const {
  std::string bytes(size(), '\0');
  copy_to(bytes.data());
  return bytes;
}

}  // namespace onnxcut::io
