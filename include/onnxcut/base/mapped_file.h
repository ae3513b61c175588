#pragma once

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
  std::string_view bytes() const { return bytes_; }

  /// Gives back the resident memory around `part`, which stays readable.
  void release(std::string_view part) const;

 private:
  std::string path_;
  std::string_view bytes_;
};

}  // namespace onnxcut
