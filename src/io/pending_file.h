#pragma once

#include <string>
#include <string_view>

#include "base/system.h"

namespace onnxcut {

/// A file that appears under its name whole, or not at all. Every failure is an InputError.
class PendingFile {
 public:
  /// It gets the permissions of the file that it replaces, or else those of the file `like`, if there is one.
  explicit PendingFile(std::string path, const std::string& like = {});
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// Several threads may write at once.
  void write(size_t offset, std::string_view bytes) const;
  /// Replaces whatever has the name; a link is replaced, not followed.
  void commit();

 private:
  [[noreturn]] void fail(std::error_code error) const;

  std::string path_, temporary_;
  os::Descriptor file_;
  bool has_temporary_name_ = false;
};

/// Whether a file of this name is on its way to another name, or was when its process was killed.
bool is_temporary_name(std::string_view file_name);

/// Writes a whole file in that way.
void write_file(const std::string& path, std::string_view contents);

/// Makes the folder, and those above it. Throws InputError.
void make_folder(const std::string& folder);

}  // namespace onnxcut
