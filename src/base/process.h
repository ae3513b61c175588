#pragma once

#include <functional>
#include <span>
#include <string>
#include <type_traits>

#include "base/system.h"

/// Worker programs: child processes that keep a library's crashes, hangs and start-up time away from us.
namespace onnxcut {

/// One end of a buffered connection between a worker and its parent. Both are built together, so plain structs may
/// travel as they are.
class Channel {
 public:
  /// Thrown when the other process has gone.
  struct Closed {};

  explicit Channel(os::Descriptor connection) : connection_(std::move(connection)) {}

  void write_bytes(std::string_view bytes);
  /// Sends what has been written, before it waits.
  void read_bytes(std::span<char> buffer);
  void flush();

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void write(const T& value) {
    write_bytes({reinterpret_cast<const char*>(&value), sizeof value});
  }
  template <class T>
    requires std::is_trivially_copyable_v<T>
  T read() {
    T value{};
    read_bytes({reinterpret_cast<char*>(&value), sizeof value});
    return value;
  }
  void write_string(std::string_view text);
  std::string read_string();

  /// Called after each `waiting_seconds` in which the other process was silent. It may throw to give up.
  std::function<void()> while_waiting;
  static constexpr double waiting_seconds = 0.05;

 private:
  void send_all(std::string_view bytes);
  size_t receive_some(std::span<char> buffer);
  void wait_until_ready(os::Direction direction);

  os::Descriptor connection_;
  std::string unsent_, received_;
  size_t consumed_ = 0;  ///< Of `received_`.
};

/// A running worker, which ends with this object, or with this process.
class Worker {
 public:
  /// Starts the program of that name, which lies in this binary's search path for libraries. Throws RequestError,
  /// or std::runtime_error where the installation lacks it.
  explicit Worker(std::string_view program);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Talks to the worker, and repeats this thread's progress meanwhile. Throws RequestError, with a reason such as "it
  /// crashed", where the worker ends or uses more processor time than `seconds`. Any exception ends the worker.
  void exchange(double seconds, const std::function<void(Channel&)>& talk);
  /// False too in a fork of the process that started it.
  bool is_running() const;
  bool has_timed_out() const { return has_timed_out_; }

 private:
  explicit Worker(os::Child child);
  /// Returns how the process ended.
  std::string stop();

  int process_, parent_;
  Channel channel_;
  bool has_timed_out_ = false;
};

/// The body of a worker's `main`: calls `prepare`, and then `answer` for each request until the parent has gone.
[[noreturn]] void serve(const std::function<void(Channel&)>& answer, const std::function<void()>& prepare = {});

}  // namespace onnxcut
