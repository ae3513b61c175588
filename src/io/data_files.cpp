#include "io/data_files.h"

#include <algorithm>
#include <filesystem>

#include "io/pending_file.h"
#include "onnxcut/base/error.h"
#include "onnxcut/io/io.h"

namespace onnxcut::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view interim_infix = ".saving-";

bool contains_file(const Paths& paths, const fs::path& file) {
  return std::ranges::any_of(paths, [&file](const std::string& path) {
    std::error_code missing;
    return fs::equivalent(path, file, missing);
  });
}

Paths data_files_of(const Model& model) {
  return model.source_files.empty() ? Paths() : Paths(model.source_files.begin() + 1, model.source_files.end());
}

/// The data files of the model at this path; none where it does not load.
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

/// Whether `other` is the name `path`, or a link to it, and so will be the new model.
bool leads_to(const fs::path& other, const fs::path& path) {
  std::error_code missing;
  const auto entry = [&](const fs::path& of) { return fs::canonical(of.parent_path() / ".", missing) / of.filename(); };
  return entry(other) == entry(path) || fs::canonical(other, missing) == entry(path);
}

/// The data files of the input and of the models beside `path`, but for the model that is being replaced.
Paths needed_by_others(const fs::path& path, const Model& model) {
  std::vector<fs::path> others = siblings(path);
  if (!model.source_files.empty()) others.emplace_back(model.source_files.front());
  Paths needed;
  for (const fs::path& other : others) {
    if (other.extension() == ".data" || is_temporary_name(other.filename().string()) || leads_to(other, path)) continue;
    std::ranges::copy(data_files_at(other), std::back_inserter(needed));
  }
  return needed;
}

}  // namespace

bool is_taken(const std::string& path) {
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

bool is_data_file_of(const Model& model, const std::string& file) { return contains_file(data_files_of(model), file); }

std::string data_path_for(const std::string& path, const Model& model) {
  std::string candidate = path + ".data";
  if (!is_taken(candidate)) return candidate;
  Paths needed = needed_by_others(path, model);
  if (!model.source_files.empty() && !leads_to(model.source_files.front(), path))
    needed.push_back(model.source_files.front());
  const auto is_available = [&needed](const std::string& file) {
    std::error_code missing;
    return !is_taken(file) || (fs::is_regular_file(file, missing) && !contains_file(needed, file));
  };
  for (int number = 1; !is_available(candidate); ++number) candidate = cat(path, '.', number, ".data");
  return candidate;
}

std::string interim_data_path_for(const std::string& path) {
  for (int number = 1;; ++number) {
    if (std::string candidate = cat(path, interim_infix, number, ".data"); !is_taken(candidate)) return candidate;
  }
}

Paths replaced_data_files(const std::string& path) {
  const fs::path model(path);
  // A data file that is named after something else may be shared with models that we cannot see.
  const auto is_named_after_it = [stem = model.stem().string()](const fs::path& file) {
    return file.filename().string().starts_with(stem) && file.extension() != ".onnx";
  };
  const std::vector<fs::path> beside = siblings(model);
  if (std::ranges::none_of(beside, is_named_after_it)) return {};
  Paths files = data_files_at(model);
  std::erase_if(files, [&](const fs::path& file) {
    return !is_named_after_it(file) || file.parent_path() != model.parent_path();
  });
  const std::string interim_prefix = cat(model.filename().string(), interim_infix);
  for (const fs::path& file : beside) {
    if (file.filename().string().starts_with(interim_prefix) && file.extension() == ".data") files.push_back(file);
  }
  return files;
}

void remove_unless_needed(Paths files, const std::string& path, const Model& model) {
  if (files.empty()) return;
  const Paths needed = needed_by_others(path, model);
  std::erase_if(files, [&needed](const fs::path& file) { return contains_file(needed, file); });
  std::error_code ignored;  // the new model is whole either way
  for (const std::string& file : files) fs::remove(file, ignored);
}

}  // namespace onnxcut::io
