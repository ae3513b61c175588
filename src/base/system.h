#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

/// Every call to the operating system that the standard library lacks. Failures are std::system_error.
namespace onnxcut::os {

// Files

/// An open file or socket, which is closed with this object.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }
  /// Unlike the destructor, it reports a failure.
  void close();

 private:
  int number_;
};

struct FileStatus {
  bool is_regular = false, is_folder = false;
  size_t size = 0;
  std::array<uint64_t, 2> identity{};    ///< The device and the inode.
  std::array<uint64_t, 4> attributes{};  ///< The number of links, the mode, the owner and the group.
  std::array<int64_t, 2> modified{};     ///< When it was last written to, in seconds and nanoseconds.
  std::array<int64_t, 2> changed{};      ///< When it was last written to, renamed, or given other attributes.
};

std::optional<FileStatus> status_of(const Descriptor& file);
std::optional<FileStatus> status_of(const std::string& path);
/// How many descriptors this process may have open.
size_t descriptor_limit();

/// Opens a file or a folder. It does not wait for a pipe's writer.
Descriptor open_for_reading(const std::string& path);
/// A file that vanishes unless it is given a name. Not open where the folder cannot hold one.
Descriptor create_unnamed(const std::string& folder);
void give_name(const Descriptor& unnamed, const std::string& path);
/// Fails where the path is taken.
Descriptor create_new(const std::string& path);
/// Does nothing where `like` is absent, or the file system has no permissions.
void copy_permissions(const std::string& like, const Descriptor& file);
/// Several threads may write at once.
void write_at(const Descriptor& file, size_t offset, std::string_view bytes);
/// Takes an exclusive lock until the file is closed. False only where somebody else holds one.
bool try_lock(const Descriptor& file);
bool is_terminal(std::FILE* stream);

// Memory

/// Maps the start of a file for reading.
std::string_view map(const Descriptor& file, size_t size);
void unmap(std::string_view mapping);
/// Gives back the resident memory of a part of a mapping that starts at a page. It stays readable.
void release_pages(std::string_view part);
/// Makes the whole mapping read as zeros, and returns whether it could. A signal handler may call it.
bool replace_with_zeros(std::string_view mapping);
/// Makes allocations fail once this process has grown by that much. Does nothing on macOS.
void limit_memory_growth(size_t bytes);
size_t physical_memory();

// Signals

/// Offers the address of each SIGBUS to `absorb`. One that it declines goes to the handler that the program had.
void intercept_bus_errors(bool (*absorb)(const void* address));
/// Gives the program its handler back, unless it has set another meanwhile.
void stop_intercepting_bus_errors();
/// A write past the limit on file sizes then fails as on a full disk, and does not end the process.
void ignore_file_size_signal();

// Processes

int process_id();
/// No other thread may read the environment meanwhile.
void set_environment_variable(const char* name, const char* value);
/// Has each fork call `before`, and then `after` in both processes.
void on_fork(void (*before)(), void (*after)());

/// The folders in which this binary looks for libraries.
std::vector<std::string> library_folders();
bool is_executable(const std::string& path);
/// A function of a shared library that lies beside this program. Throws RequestError.
void* load_function(std::string_view library, const char* name);

struct Child {
  int process = 0;
  Descriptor connection;
};

struct Exit {
  int status = 0;
  std::string signal;  ///< A description of the signal that ended the process, if one did.
  bool was_killed = false;
};

/// Starts a program that shares nothing with us but a connection, and does not see Ctrl-C.
Child spawn_worker(std::string path);
/// Sets this process up as such a program, which ends with its parent, and returns its end of the connection.
Descriptor become_worker();
bool is_running(int child);
double processor_seconds(int child);
void kill(int child);
Exit wait_for_exit(int child);

struct FilterResult {
  bool succeeded = false;
  std::string output, errors;
};

/// Runs a program of the PATH with `input` on its standard input. Nothing where it cannot be started.
std::optional<FilterResult> run_filter(std::vector<std::string> words, std::string_view input);

// Connections

enum class Direction : uint8_t { Send, Receive };

/// False where the time ran out, or a signal came. A negative time has no end.
bool wait_until_ready(const Descriptor& connection, Direction direction, int milliseconds);
/// How many bytes there was room for, perhaps none. Nothing where the other end has gone.
std::optional<size_t> send_some(const Descriptor& connection, std::string_view bytes);
/// Waits for at least one byte. Nothing where the other end has gone.
std::optional<size_t> receive_some(const Descriptor& connection, std::span<char> buffer);

}  // namespace onnxcut::os
