#include <algorithm>
#include <filesystem>

#include "io/limits.h"
#include "io/pending_model.h"
#include "io/writer.h"
#include "onnxcut/io/io.h"

namespace onnxcut {
namespace {

using namespace io;
namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool contains_file(const Paths& paths, const fs::path& file) {
  return std::ranges::any_of(paths, [&file](const std::string& path) {
    std::error_code missing;
    return fs::equivalent(path, file, missing);
  });
}

Paths data_files_of(const Model& model) {
  return model.source_files.empty() ? Paths() : Paths(model.source_files.begin() + 1, model.source_files.end());
}

/// None where the file is no sound model.
Paths data_files_at(const fs::path& path) {
  try {
    return data_files_of(load(path.string()));
  } catch (const InputError&) {
    return {};
  }
}

/// The files beside `path`, in no order.
std::vector<fs::path> siblings(const fs::path& path) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(path.parent_path() / ".", error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename() != path.filename()) found.push_back(entry->path());
  }
  return found;
}

/// The data files that go with the model which is about to be replaced. One that is named after something else may
/// be shared with models that we cannot see.
Paths replaced_data_files(const fs::path& path) {
  const auto is_named_after_it = [stem = path.stem().string()](const fs::path& file) {
    return file.filename().string().starts_with(stem) && file.extension() != ".onnx";
  };
  if (std::ranges::none_of(siblings(path), is_named_after_it)) return {};
  Paths files = data_files_at(path);
  std::erase_if(files, [&](const fs::path& file) {
    return !is_named_after_it(file) || file.parent_path() != path.parent_path();
  });
  return files;
}

/// Removes those of `files` that neither the input nor any model beside `path` needs.
void remove_unless_needed(Paths files, const fs::path& path, const Model& model) {
  const auto spare_those_of = [&files](const fs::path& other) {
    if (files.empty()) return;
    const Paths needed = data_files_at(other);
    std::erase_if(files, [&needed](const fs::path& file) { return contains_file(needed, file); });
  };
  if (files.empty()) return;
  if (!model.source_files.empty()) spare_those_of(model.source_files.front());
  for (const fs::path& other : siblings(path)) {
    if (!contains_file(files, other)) spare_those_of(other);
  }
  std::error_code ignored;  // the new model is whole either way
  for (const std::string& file : files) fs::remove(file, ignored);
}

bool is_taken(const std::string& path) {
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

/// A name that nothing has yet, so that the model which is there keeps its data until it is replaced.
std::string fresh_data_path(const std::string& path) {
  std::string candidate = path + ".data";
  for (int number = 1; is_taken(candidate); ++number) candidate = cat(path, '.', number, ".data");
  return candidate;
}

void check_size(const Rope& message, std::string_view advice) {
  if (message.size() <= limits::message_bytes) return;
  throw RequestError("the model takes ", message.size(), " bytes, and protobuf holds at most 2 GB", advice);
}

void fill(const PendingFile& file, const Rope& contents) {
  contents.write([&file](size_t offset, std::string_view bytes) { file.write(offset, bytes); });
}

}  // namespace

PendingModel::PendingModel(const Model& model, const std::string& path)
    : model_(model), path_(path), data_path_(fresh_data_path(path)), model_file_(path) {
  if (contains_file(data_files_of(model), path)) {
    throw InputError("cannot write ", quote(path), ": it holds the weights of the input");
  }
  DataFile data{fs::path(data_path_).filename().string()};
  Rope message = write_model(model, model.external_data ? &data : nullptr);
  if (!model.external_data && message.size() > limits::message_bytes) message = write_model(model, &data);
  check_size(message, ", even without its weights");

  if (data.contents.size() > 0) fill(data_file_.emplace(data_path_, path), data.contents);
  fill(model_file_, message);
  size_ = message.size() + data.contents.size();
}

size_t PendingModel::commit() {
  const Paths replaced = replaced_data_files(path_);
  if (data_file_ && is_taken(data_path_)) {
    throw InputError("cannot write ", quote(path_), ": something else is writing it too");
  }
  if (data_file_) data_file_->commit();
  try {
    model_file_.commit();
  } catch (const InputError&) {
    std::error_code ignored;
    if (data_file_) fs::remove(data_path_, ignored);
    throw;
  }
  remove_unless_needed(replaced, path_, model_);
  return size_;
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
