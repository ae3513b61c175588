#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace onnxcut {

/// A file's bytes, read by the system only when they are touched. They outlive the file's name.
class MappedFile {
 public:
  /// Throws InputError where the path is not a readable regular file.
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }
  /// Touch the bytes only inside `read`: elsewhere, a file that has been truncated ends the process with SIGBUS.
  std::string_view bytes() const { return bytes_; }

  /// Calls `use` with the bytes. Throws InputError where the file has been written to since it was opened, or is
  /// during the call; what `use` has seen is then worthless.
  void read(const std::function<void(std::string_view)>& use) const;

  /// Gives back the resident memory around `part`, which stays readable. For a small part, the next call may do so.
  void release(std::string_view part) const;

 private:
  class Watch;
  static constexpr size_t no_block = std::string_view::npos;

  std::string path_;
  std::string_view bytes_;
  std::unique_ptr<Watch> watch_;
  /// The offset of the block that `release` has left resident.
  mutable std::atomic<size_t> resident_block_ = no_block;
};

}  // namespace onnxcut
