#include "io/parallel.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace onnxcut::io {
namespace {

/// Deferred tensors are computed side by side only while they fit in this much memory together.
constexpr size_t memory_budget = size_t{128} << 20;
constexpr size_t bytes_per_thread = size_t{4} << 20;

size_t memory_for(const Tensor* tensor) { return tensor->is_deferred() ? tensor->byte_size() : 0; }

/// Hands tensors to threads in order, within the memory budget, and stops at the first failure.
class TensorQueue {
 public:
  explicit TensorQueue(const std::vector<const Tensor*>& tensors) : tensors_(tensors) {}

  void work(const std::function<void(size_t)>& read) noexcept {
    try {
      while (const std::optional<size_t> index = take()) {
        read(*index);
        const std::scoped_lock lock(mutex_);
        memory_ -= memory_for(tensors_[*index]);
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
  std::optional<size_t> take() {
    std::unique_lock lock(mutex_);
    const auto is_over = [this] { return failure_ || next_ == tensors_.size(); };
    changed_.wait(lock,
                  [&] { return is_over() || memory_ == 0 || memory_ + memory_for(tensors_[next_]) <= memory_budget; });
    if (is_over()) return std::nullopt;
    memory_ += memory_for(tensors_[next_]);
    return next_++;
  }

  const std::vector<const Tensor*>& tensors_;
  size_t next_ = 0, memory_ = 0;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace

void read_in_parallel(const std::vector<const Tensor*>& tensors, const std::function<void(size_t)>& read) {
  size_t deferred_bytes = 0;
  for (const Tensor* tensor : tensors) deferred_bytes += memory_for(tensor);
  TensorQueue queue(tensors);
  {
    const size_t wanted = deferred_bytes / bytes_per_thread;
    std::vector<std::jthread> helpers;
    while (helpers.size() < wanted && helpers.size() + 1 < std::thread::hardware_concurrency()) {
      helpers.emplace_back([&] { queue.work(read); });
    }
    queue.work(read);
  }
  queue.rethrow();
}

}  // namespace onnxcut::io
