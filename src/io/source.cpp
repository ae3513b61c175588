#include "io/source.h"

#include <algorithm>
#include <filesystem>

#include "onnxcut/base/error.h"

namespace onnxcut::io {
namespace {

namespace fs = std::filesystem;

/// Smaller tensors are mostly shapes and indices, which passes read again and again.
constexpr size_t mapped_bytes = 1024;
constexpr size_t resident_bytes = size_t{16} << 20;

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// A model could name any file as its weights, and so have it copied into an output that is then passed on.
std::string locate(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos) {
    throw InputError("its data file has no valid name: ", quote(location));
  }
  if (relative.is_absolute() || *relative.begin() == "..") {
    throw InputError("its data file ", quote(location), " is outside the model's folder");
  }
  const fs::path path = model.parent_path() / relative;
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  if (error == std::errc::no_such_file_or_directory) {
    throw InputError("its data file ", quote(path.string()), " is missing; keep it beside the model, under that name");
  }
  if (error) throw InputError("its data file ", quote(path.string()), " cannot be read: ", error.message());

  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  // In a Hugging Face cache, the model and its data are both links into one store.
  const fs::path store = fs::canonical(model, error).parent_path();
  if (folder.empty() || !(is_inside(target, folder) || target.parent_path() == store)) {
    throw InputError("its data file ", quote(location), " is a link that leads outside the model's folder");
  }
  return path.string();
}

}  // namespace

std::vector<std::string> Source::data_files() const {
  std::vector<std::string> paths;
  for (const auto& [location, file] : data_files_) paths.push_back(file->path());
  return paths;
}

Tensor Source::tensor(DType dtype, Ints shape, std::string_view bytes) const {
  if (!copies_ && bytes.size() >= mapped_bytes) return Tensor::mapped(dtype, std::move(shape), file_, bytes);
  return {dtype, std::move(shape), std::string(bytes)};
}

Tensor Source::external_tensor(DType dtype, Ints shape, const std::string& location, uint64_t offset, uint64_t length) {
  if (const auto found = in_memory_.find(location); found != in_memory_.end()) {
    if (offset != 0) throw InputError("its data does not start at the beginning of ", quote(location));
    return Tensor::stored(dtype, std::move(shape), found->second);
  }
  if (!file_) throw InputError("its data is in the file ", quote(location), ", so the model must be given by its path");
  std::shared_ptr<const MappedFile>& file = data_files_[location];
  if (!file) file = std::make_shared<MappedFile>(locate(file_->path(), location));

  const std::string_view all = file->bytes();
  if (offset > all.size() || length > all.size() - offset) {
    throw InputError("its data file ", quote(file->path()), " is too short: it has ", all.size(), " bytes, but ",
                     length, " are needed from offset ", offset);
  }
  return Tensor::mapped(dtype, std::move(shape), file, all.substr(offset, length));
}

void Source::passed(std::string_view bytes) {
  passed_ += bytes.size();
  if (passed_ < resident_bytes || !file_) return;
  file_->release(file_->bytes());
  passed_ = 0;
}

}  // namespace onnxcut::io
