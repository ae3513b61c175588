#include "base/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#include <libproc.h>
#include <mach-o/dyld.h>
#include <mach/mach_time.h>
#else
#include <link.h>
#include <malloc.h>
#endif

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "onnxcut/base/error.h"

namespace onnxcut::os {
namespace {

/// Where a worker finds its end of the connection.
constexpr int worker_socket = 3;

[[noreturn]] void fail(int error = errno) { throw std::system_error(error, std::generic_category()); }

Descriptor checked(int number) {
  if (number < 0) fail();
  return Descriptor(number);
}

FileStatus status_from(const struct stat& status) {
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec modified = status.st_mtim, changed = status.st_ctim;
#endif
  return {.is_regular = S_ISREG(status.st_mode),
          .is_folder = S_ISDIR(status.st_mode),
          .size = static_cast<size_t>(status.st_size),
          .identity = {static_cast<uint64_t>(status.st_dev), status.st_ino},
          .attributes = {status.st_nlink, status.st_mode, status.st_uid, status.st_gid},
          .modified = {modified.tv_sec, modified.tv_nsec},
          .changed = {changed.tv_sec, changed.tv_nsec}};
}

/// A copy that a child does not inherit, with a number that we give to none of a child's descriptors.
Descriptor private_copy(int number) { return checked(fcntl(number, F_DUPFD_CLOEXEC, worker_socket + 1)); }

/// Unlike a pipe, it cannot fill up while nobody reads.
Descriptor scratch_file() {
#ifdef __APPLE__
  const std::unique_ptr<std::FILE, decltype(&std::fclose)> file(std::tmpfile(), std::fclose);
  if (!file) fail();
  return private_copy(fileno(file.get()));
#else
  return private_copy(checked(memfd_create("onnxcut", MFD_CLOEXEC)).number());
#endif
}

std::string contents_of(const Descriptor& file) {
  std::string text(status_of(file).value_or(FileStatus()).size, '\0');
  if (pread(file.number(), text.data(), text.size(), 0) != std::ssize(text)) fail();
  return text;
}

bool (*absorb_bus_error)(const void*) = nullptr;
struct sigaction programs_bus_action = {};

void on_bus_error(int number, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && absorb_bus_error(info->si_addr)) return;
  const struct sigaction& action = programs_bus_action;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    sigaction(number, &action, nullptr);
    raise(number);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(number, info, context);
  } else {
    action.sa_handler(number);
  }
}

// What differs between Linux and macOS in starting workers

#ifdef __APPLE__

/// macOS reports a closed connection only to a poll for input, which each request would end too.
constexpr short closed_by_peer = 0;

char** environment() { return *_NSGetEnviron(); }

std::filesystem::path program_path() {
  uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::string path(size, '\0');
  _NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.c_str());
}

std::array<Descriptor, 2> connected_pair() {
  std::array<int, 2> numbers{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, numbers.data()) != 0) fail();
  const Descriptor first(numbers[0]), second(numbers[1]);
  return {private_copy(first.number()), private_copy(second.number())};
}

/// The process that started this worker. It is 1 if that has ended already, and the connection is closed then.
pid_t first_parent() { return getppid(); }

void tune_worker() {}

#else

constexpr short closed_by_peer = POLLRDHUP;

char** environment() { return environ; }

std::filesystem::path program_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::array<Descriptor, 2> connected_pair() {
  std::array<int, 2> numbers{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, numbers.data()) != 0) fail();
  Descriptor first(numbers[0]);
  const Descriptor second(numbers[1]);
  return {std::move(first), private_copy(second.number())};
}

/// The process that started this worker, even if that has ended already.
pid_t first_parent() {
  ucred parent{};
  socklen_t size = sizeof parent;
  getsockopt(worker_socket, SOL_SOCKET, SO_PEERCRED, &parent, &size);
  return parent.pid;
}

void tune_worker() {
  // When the machine or its container runs out of memory, the kernel should end this process first.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // Buffers of a few megabytes come and go with each run, and mapping them afresh costs more than filling them.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);   // NOLINT(concurrency-mt-unsafe)
  mallopt(M_TRIM_THRESHOLD, 256 << 20);  // NOLINT(concurrency-mt-unsafe)
}

#endif

/// A fork of the parent may hold the connection open, so its closing is not the only sign.
[[noreturn]] void exit_with_parent() {
  constexpr int milliseconds_between_looks = 500;
  const pid_t parent = first_parent();
  pollfd connection{worker_socket, closed_by_peer};
  while (getppid() == parent && poll(&connection, 1, milliseconds_between_looks) <= 0) {
  }
  _exit(0);
}

/// A worker outlives the call that starts it, and must not keep the pipes and files of its parent's program open.
/// posix_spawn can close all from a number on only since glibc 2.34.
void close_others_in_worker(posix_spawn_file_actions_t& files) {
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd", unlisted)) {
    const int number = std::stoi(entry.path().filename());
    const bool is_inherited = fcntl(number, F_GETFD) == 0;
    if (number > worker_socket && is_inherited) posix_spawn_file_actions_addclose(&files, number);
  }
}

}  // namespace

// Files

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

void Descriptor::close() {
  if (::close(std::exchange(number_, -1)) != 0) fail();
}

std::optional<FileStatus> status_of(const Descriptor& file) {
  struct stat status = {};
  return fstat(file.number(), &status) == 0 ? std::optional(status_from(status)) : std::nullopt;
}

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? std::optional(status_from(status)) : std::nullopt;
}

size_t descriptor_limit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

Descriptor open_for_reading(const std::string& path) {
  return checked(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor create_unnamed([[maybe_unused]] const std::string& folder) {
#ifdef __APPLE__
  return Descriptor();
#else
  return Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
#endif
}

void give_name(const Descriptor& unnamed, const std::string& path) {
  const std::string self = cat("/proc/self/fd/", unnamed.number());
  if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0) fail();
}

Descriptor create_new(const std::string& path) {
  return checked(open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
}

void copy_permissions(const std::string& like, const Descriptor& file) {
  struct stat status = {};
  if (stat(like.c_str(), &status) == 0) fchmod(file.number(), status.st_mode & 0777);
}

void write_at(const Descriptor& file, size_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail();
    bytes.remove_prefix(count);
    offset += count;
  }
}

bool try_lock(const Descriptor& file) { return flock(file.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

// Memory

std::string_view map(const Descriptor& file, size_t size) {
  if (size == 0) return {};
  const void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0);
  if (start == MAP_FAILED) fail();
  return {static_cast<const char*>(start), size};
}

void unmap(std::string_view mapping) {
  if (!mapping.empty()) munmap(const_cast<char*>(mapping.data()), mapping.size());
}

void release_pages(std::string_view part) { madvise(const_cast<char*>(part.data()), part.size(), MADV_DONTNEED); }

bool replace_with_zeros(std::string_view mapping) {
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  return mmap(const_cast<char*>(mapping.data()), mapping.size(), PROT_READ, flags, -1, 0) != MAP_FAILED;
}

void limit_memory_growth([[maybe_unused]] size_t bytes) {
#ifndef __APPLE__  // macOS does not apply the limit to mapped memory
  std::ifstream statistics("/proc/self/statm");
  size_t data_pages = 0;
  for (int column = 0; column < 6; ++column) statistics >> data_pages;
  // Unlike RLIMIT_AS, this counts neither code nor address space that is merely reserved.
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, data_pages * sysconf(_SC_PAGESIZE) + bytes);
  setrlimit(RLIMIT_DATA, &limit);
#endif
}

size_t physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

// Signals

void intercept_bus_errors(bool (*absorb)(const void*)) {
  absorb_bus_error = absorb;
  struct sigaction ours = {};
  ours.sa_sigaction = on_bus_error;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &ours, &programs_bus_action);
}

void stop_intercepting_bus_errors() {
  struct sigaction current = {};
  sigaction(SIGBUS, &programs_bus_action, &current);
  if (current.sa_sigaction != on_bus_error) sigaction(SIGBUS, &current, nullptr);
}

void ignore_file_size_signal() { std::signal(SIGXFSZ, SIG_IGN); }

// Processes

int process_id() { return getpid(); }

void set_environment_variable(const char* name, const char* value) {
  setenv(name, value, 1);  // NOLINT(concurrency-mt-unsafe)
}

void on_fork(void (*before)(), void (*after)()) { pthread_atfork(before, after, after); }

std::vector<std::string> library_folders() {
  std::vector<std::string> folders;
  Dl_info symbol{};
#ifdef __APPLE__
  if (dladdr(&worker_socket, &symbol) == 0) return {};
  constexpr std::string_view origin = "@loader_path";
  const auto* header = static_cast<const mach_header_64*>(symbol.dli_fbase);
  const auto* next = reinterpret_cast<const char*>(header + 1);
  for (uint32_t i = 0; i < header->ncmds; ++i) {
    const auto* command = reinterpret_cast<const rpath_command*>(next);
    if (command->cmd == LC_RPATH) {
      std::string& folder = folders.emplace_back(next + command->path.offset);
      if (folder.starts_with(origin)) {
        folder.replace(0, origin.size(), std::filesystem::canonical(symbol.dli_fname).parent_path().string());
      }
    }
    next += command->cmdsize;
  }
#else
  void* binary = nullptr;
  Dl_serinfo sizes{};
  if (dladdr1(&worker_socket, &symbol, &binary, RTLD_DL_LINKMAP) == 0) return {};
  if (dlinfo(binary, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  std::vector<Dl_serinfo> list(sizes.dls_size / sizeof sizes + 1, sizes);
  dlinfo(binary, RTLD_DI_SERINFO, list.data());
  for (const Dl_serpath& entry : std::span<Dl_serpath>(&list[0].dls_serpath[0], sizes.dls_cnt)) {
    folders.emplace_back(entry.dls_name);
  }
#endif
  return folders;
}

bool is_executable(const std::string& path) { return access(path.c_str(), X_OK) == 0; }

void* load_function(std::string_view library, const char* name) {
  const std::filesystem::path path = program_path().replace_filename(library);
  void* handle = dlopen(path.c_str(), RTLD_LAZY);
  void* function = handle ? dlsym(handle, name) : nullptr;
  if (!function) throw RequestError(dlerror());  // NOLINT(concurrency-mt-unsafe)
  return function;
}

Child spawn_worker(std::string path) {
  auto [ours, theirs] = connected_pair();
  Child child{.connection = std::move(ours)};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.number(), worker_socket);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);
  }
  close_others_in_worker(files);
  // Ctrl-C reaches the whole process group, but what it means is for the parent to decide.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  const std::array<char*, 2> arguments{path.data(), nullptr};
  const int error = posix_spawn(&child.process, path.c_str(), &files, &attributes, arguments.data(), environment());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail(error);
  return child;
}

Descriptor become_worker() {
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  tune_worker();
  std::thread(exit_with_parent).detach();
  return Descriptor(worker_socket);
}

bool is_running(int child) {
  siginfo_t ended{};
  return waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
}

double processor_seconds(int child) {
#ifdef __APPLE__
  proc_taskinfo used{};
  proc_pidinfo(child, PROC_PIDTASKINFO, 0, &used, sizeof used);
  mach_timebase_info_data_t tick{};
  mach_timebase_info(&tick);
  return 1e-9 * static_cast<double>(used.pti_total_user + used.pti_total_system) * tick.numer / tick.denom;
#else
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(child, &clock) == 0) clock_gettime(clock, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
#endif
}

void kill(int child) { ::kill(child, SIGKILL); }

Exit wait_for_exit(int child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!WIFSIGNALED(status)) return {.status = WEXITSTATUS(status)};
  return {.signal = strsignal(WTERMSIG(status)),  // NOLINT(concurrency-mt-unsafe)
          .was_killed = WTERMSIG(status) == SIGKILL};
}

std::optional<FilterResult> run_filter(std::vector<std::string> words, std::string_view input) {
  const Descriptor given = scratch_file(), output = scratch_file(), errors = scratch_file();
  write_at(given, 0, input);
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, given.number(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors.number(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words.front().c_str(), &files, nullptr, arguments.data(), environment());
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return std::nullopt;
  const Exit ended = wait_for_exit(child);
  return FilterResult{ended.status == 0 && ended.signal.empty(), contents_of(output), contents_of(errors)};
}

// Connections

bool wait_until_ready(const Descriptor& connection, Direction direction, int milliseconds) {
  pollfd wanted{connection.number(), static_cast<short>(direction == Direction::Send ? POLLOUT : POLLIN)};
  return poll(&wanted, 1, milliseconds) > 0;
}

std::optional<size_t> send_some(const Descriptor& connection, std::string_view bytes) {
  const ssize_t count = send(connection.number(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count >= 0) return count;
  return errno == EAGAIN ? std::optional<size_t>(0) : std::nullopt;
}

std::optional<size_t> receive_some(const Descriptor& connection, std::span<char> buffer) {
  const ssize_t count = recv(connection.number(), buffer.data(), buffer.size(), 0);
  return count > 0 ? std::optional<size_t>(count) : std::nullopt;
}

}  // namespace onnxcut::os
