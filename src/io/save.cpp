#include <filesystem>
#include <thread>

#include "base/system.h"
#include "io/data_files.h"
#include "io/limits.h"
#include "io/pending_model.h"
#include "io/writer.h"
#include "onnxcut/base/error.h"
#include "onnxcut/io/io.h"

namespace onnxcut {
namespace {

using namespace io;
namespace fs = std::filesystem;

/// Keeps two saves from pairing one's model with the other's data. A save holds the lock only to rename files. A holder
/// that keeps it for seconds is another program, such as the `flock` that started us, and is not waited for.
os::Descriptor lock_folder_of(const fs::path& file) try {
  os::Descriptor folder = os::open_for_reading(file.parent_path() / ".");
  constexpr int most_tries = 500;
  for (int tries = 0; tries < most_tries && !os::try_lock(folder); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return folder;
} catch (const std::system_error&) {
  return os::Descriptor();  // A folder may be writable without being readable.
}

std::string file_name(const fs::path& path) { return path.filename().string(); }

void check_size(const Rope& message, std::string_view advice) {
  if (message.size() <= limits::message_bytes) return;
  throw RequestError("the model takes ", message.size(), " bytes, and protobuf holds at most 2 GB", advice);
}

void fill(const PendingFile& file, const Rope& contents) {
  contents.write([&file](size_t offset, std::string_view bytes) { file.write(offset, bytes); });
}

}  // namespace

PendingModel::PendingModel(const Model& model, const std::string& path)
    : model_(model), path_(path), model_file_(path) {
  if (is_data_file_of(model, path))
    throw InputError("cannot write ", quote(path), ": it holds the weights of the input");
  Rope message = model.external_data ? Rope() : write_model(model, nullptr);
  DataFile data;
  if (model.external_data || message.size() > limits::message_bytes) {
    data_path_ = data_path_for(path, model);
    data.location = file_name(data_path_);
    message = write_model(model, &data);
  }
  check_size(message, ", even without its weights");

  if (data.contents.size() > 0) {
    if (is_taken(path) && is_taken(data_path_)) {
      interim_path_ = interim_data_path_for(path);
      DataFile interim{file_name(interim_path_)};
      fill(interim_model_file_.emplace(path), write_model(model, &interim));
      // A hard link would spare the second copy, but onnx.load refuses data files that have two names.
      interim_data_file_.emplace(interim_path_, path);
    }
    data_file_.emplace(data_path_, path);
    data.contents.write([this](size_t offset, std::string_view bytes) {
      data_file_->write(offset, bytes);
      if (interim_data_file_) interim_data_file_->write(offset, bytes);
    });
  }
  fill(model_file_, message);
  size_ = message.size() + data.contents.size();
}

size_t PendingModel::commit() {
  const os::Descriptor lock = data_file_ ? lock_folder_of(path_) : os::Descriptor();
  Paths replaced = replaced_data_files(path_);
  if (data_file_) {
    commit_with_data();
    std::erase_if(replaced, [this](const std::string& file) { return file_name(file) == file_name(data_path_); });
  } else {
    model_file_.commit();
  }
  remove_unless_needed(replaced, path_, model_);
  return size_;
}

// Two files cannot be replaced at once. The interim pair takes over from the old one, which frees the usual name for
// the final pair. After each of these steps, the model at the path is whole.
void PendingModel::commit_with_data() {
  const std::string& first_path = interim_model_file_ ? interim_path_ : data_path_;
  if (is_taken(path_) && is_taken(first_path))
    throw InputError("cannot write ", quote(path_), ": something else is writing it too");
  std::error_code ignored;
  (interim_data_file_ ? interim_data_file_ : data_file_)->commit();
  try {
    (interim_model_file_ ? *interim_model_file_ : model_file_).commit();
  } catch (const InputError&) {
    fs::remove(first_path, ignored);
    throw;
  }
  if (!interim_model_file_) return;
  data_file_->commit();
  model_file_.commit();
  fs::remove(interim_path_, ignored);
}

size_t save(const Model& model, const std::string& path) { return PendingModel(model, path).commit(); }

void serialize_into(const Model& model, const std::function<char*(size_t)>& allocate) {
  const Rope message = write_model(model, nullptr);
  check_size(message, "; save it to a file instead");
  message.copy_to(allocate(message.size()));
}

SerializedParts serialize_in_parts(const Model& model) {
  SerializedParts parts;
  const Rope message = write_model(model, parts.weights);
  check_size(message, "; save it to a file instead");
  parts.message = message.flatten();
  return parts;
}

std::string serialize(const Model& model) {
  std::string bytes;
  serialize_into(model, [&bytes](size_t size) { return bytes.assign(size, '\0').data(); });
  return bytes;
}

}  // namespace onnxcut
