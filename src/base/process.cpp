#include "base/process.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "base/stoppable.h"
#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

constexpr size_t buffer_bytes = 16 << 10;
constexpr int waiting_milliseconds = static_cast<int>(Channel::waiting_seconds * 1000);

/// The run path of a binary follows it through building, installing and bundling, so workers are kept with libraries.
std::string find_worker(std::string_view program) {
  for (const std::string& folder : os::library_folders()) {
    const std::filesystem::path path = std::filesystem::path(folder) / program;
    // An empty entry of LD_LIBRARY_PATH stands for the working folder, whose files may be anybody's.
    if (path.is_absolute() && os::is_executable(path)) return path;
  }
  throw std::runtime_error(cat("the program ", quote(program), " is missing from the folders of onnxcut's libraries"));
}

os::Child spawn(const std::string& path) try { return os::spawn_worker(path); } catch (const std::system_error& error) {
  throw RequestError("cannot start ", quote(path), ": ", error.code().message());
}

}  // namespace

void Channel::wait_until_ready(os::Direction direction) {
  while (!os::wait_until_ready(connection_, direction, while_waiting ? waiting_milliseconds : -1)) {
    if (while_waiting) while_waiting();
  }
}

void Channel::send_all(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::optional<size_t> count = os::send_some(connection_, bytes);
    if (!count) throw Closed();  // NOLINT(hicpp-exception-baseclass)
    if (*count == 0) wait_until_ready(os::Direction::Send);
    bytes.remove_prefix(*count);
  }
}

size_t Channel::receive_some(std::span<char> buffer) {
  wait_until_ready(os::Direction::Receive);
  const std::optional<size_t> count = os::receive_some(connection_, buffer);
  if (!count) throw Closed();  // NOLINT(hicpp-exception-baseclass)
  return *count;
}

void Channel::flush() {
  send_all(unsent_);
  unsent_.clear();
}

void Channel::write_bytes(std::string_view bytes) {
  if (unsent_.size() + bytes.size() <= buffer_bytes) {
    unsent_ += bytes;
    return;
  }
  flush();
  send_all(bytes);
}

void Channel::read_bytes(std::span<char> buffer) {
  flush();
  while (!buffer.empty()) {
    if (consumed_ < received_.size()) {
      const size_t count = received_.copy(buffer.data(), buffer.size(), consumed_);
      consumed_ += count;
      buffer = buffer.subspan(count);
    } else if (buffer.size() >= buffer_bytes) {
      buffer = buffer.subspan(receive_some(buffer));
    } else {
      received_.resize(buffer_bytes);
      received_.resize(receive_some(received_));
      consumed_ = 0;
    }
  }
}

void Channel::write_string(std::string_view text) {
  write(text.size());
  write_bytes(text);
}

std::string Channel::read_string() {
  std::string text(read<size_t>(), '\0');
  read_bytes(text);
  return text;
}

Worker::Worker(std::string_view program) : Worker(spawn(find_worker(program))) {}

Worker::Worker(os::Child child)
    : process_(child.process), parent_(os::process_id()), channel_(std::move(child.connection)) {}

Worker::~Worker() { stop(); }

bool Worker::is_running() const { return process_ != 0 && parent_ == os::process_id() && os::is_running(process_); }

std::string Worker::stop() {
  if (process_ == 0 || parent_ != os::process_id()) return {};
  if (is_running()) os::kill(process_);
  const os::Exit ended = os::wait_for_exit(std::exchange(process_, 0));
  if (ended.signal.empty()) return cat("its process ended with status ", ended.status);
  if (ended.was_killed) return "its process was killed, perhaps for lack of memory";
  return cat("it crashed (", lowercase(ended.signal), ')');
}

void Worker::exchange(double seconds, const std::function<void(Channel&)>& talk) {
  // Processor time does not depend on the machine's load. The clock on the wall is there to end a deadlock.
  constexpr double wall_clock_factor = 20;
  channel_.while_waiting = [this, seconds, start = os::processor_seconds(process_), waited = 0.0]() mutable {
    repeat_progress();
    waited += Channel::waiting_seconds;
    has_timed_out_ = os::processor_seconds(process_) - start > seconds || waited > wall_clock_factor * seconds;
    if (has_timed_out_) throw RequestError("it did not finish within the limit of ", std::round(seconds), " s");
  };
  try {
    talk(channel_);
    channel_.flush();
  } catch (const Channel::Closed&) {
    throw RequestError(stop());
  } catch (...) {
    stop();
    throw;
  }
}

void serve(const std::function<void(Channel&)>& answer, const std::function<void()>& prepare) {
  Channel parent(os::become_worker());
  if (prepare) prepare();
  try {
    while (true) answer(parent);
  } catch (const Channel::Closed&) {
    std::_Exit(0);
  }
}

}  // namespace onnxcut
