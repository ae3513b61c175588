#include "io/pending_file.h"

#include <filesystem>
#include <random>
#include <utility>

#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view temporary_prefix = ".onnxcut-";

}  // namespace

PendingFile::PendingFile(std::string path, const std::string& like) : path_(std::move(path)) {
  std::error_code error;
  const fs::file_status existing = fs::status(path_, error);
  if (error && (error != std::errc::no_such_file_or_directory || path_.empty())) fail(error);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    throw InputError("cannot write ", quote(path_), ": it is ",
                     fs::is_directory(existing) ? "a folder" : "not a regular file");
  }
  const std::string folder = path_.substr(0, path_.rfind('/') + 1) + ".";
  temporary_ = cat(folder, '/', temporary_prefix, os::process_id(), '-', std::random_device()(), ".tmp");

  // A file without a name leaves nothing behind even after SIGKILL, but not every file system has them.
  file_ = os::create_unnamed(folder);
  has_temporary_name_ = !file_;
  try {
    if (has_temporary_name_) file_ = os::create_new(temporary_);
  } catch (const std::system_error& failure) {
    fail(failure.code());
  }
  // A private model stays private.
  os::copy_permissions(fs::exists(existing) ? path_ : like, file_);
}

PendingFile::~PendingFile() {
  file_ = os::Descriptor();
  std::error_code ignored;
  if (has_temporary_name_) fs::remove(temporary_, ignored);
}

void PendingFile::write(size_t offset, std::string_view bytes) const try {
  os::write_at(file_, offset, bytes);
} catch (const std::system_error& error) {
  fail(error.code());
}

void PendingFile::commit() try {
  if (!has_temporary_name_) os::give_name(file_, temporary_);
  has_temporary_name_ = true;
  file_.close();  // A network file system reports a full disk only on closing.
  fs::rename(temporary_, path_);
  has_temporary_name_ = false;
} catch (const std::system_error& error) {
  fail(error.code());
}

void PendingFile::fail(std::error_code error) const {
  throw InputError("cannot write ", quote(path_), ": ",
                   error == std::errc::no_such_file_or_directory ? "its folder does not exist" : error.message());
}

bool is_temporary_name(std::string_view file_name) { return file_name.starts_with(temporary_prefix); }

void write_file(const std::string& path, std::string_view contents) {
  PendingFile file(path);
  file.write(0, contents);
  file.commit();
}

void make_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError("cannot make the folder ", quote(folder), ": ", error.message());
}

}  // namespace onnxcut
