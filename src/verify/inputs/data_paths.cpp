#include "verify/inputs/data_paths.h"

#include <algorithm>
#include <filesystem>

#include "onnxcut/base/error.h"

namespace onnxcut::verify {
namespace {

namespace fs = std::filesystem;

bool exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Puts "input_2" before "input_10".
std::pair<std::string, std::pair<size_t, std::string>> natural_key(const fs::path& path) {
  const std::string stem = lowercase(path.stem().string());
  const size_t digits = stem.find_last_not_of("0123456789") + 1;
  return {stem.substr(0, digits), {stem.size(), path.filename().string()}};
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
  }
  if (error) throw InputError("cannot read the folder ", quote(folder.string()), ": ", error.message());
  std::ranges::sort(entries, {}, natural_key);
  return entries;
}

void add_folder(const fs::path& folder, const SourceFile& given, std::string_view kind,
                std::vector<SourceFile>& files) {
  const std::string_view other_kind = kind == "input" ? "output_" : "input_";
  const size_t first = files.size();
  for (const fs::path& entry : entries_of(folder)) {
    const std::string stem = lowercase(entry.stem().string()), extension = lowercase(entry.extension().string());
    const bool is_array = (extension == ".npy" || extension == ".npz") && !stem.starts_with(other_kind);
    const bool is_picture = kind == "input" && (extension == ".png" || extension == ".jpg" || extension == ".jpeg");
    if (is_array || is_picture || (extension == ".pb" && stem.starts_with(kind))) {
      files.push_back({given.name, entry.string(), given.scaling, files.size() == first});
    }
  }
}

/// A file may have "=" or "@" in its name, and so may a tensor.
SourceFile parse_source(const std::string& source, const std::vector<std::string>& names) {
  const auto with_scaling = [](std::string name, const std::string& path) {
    const size_t at = path.rfind('@');
    if (at == std::string::npos || exists(path) || !exists(path.substr(0, at)))
      return SourceFile{std::move(name), path};
    return SourceFile{std::move(name), path.substr(0, at), path.substr(at + 1)};
  };
  SourceFile whole = with_scaling("", source);
  const size_t first = source.find('=');
  if (exists(whole.path) || first == std::string::npos) return whole;
  size_t split = first;
  for (size_t at = first; at != std::string::npos; at = source.find('=', at + 1)) {
    if (std::ranges::count(names, source.substr(0, at)) > 0) split = at;
  }
  return with_scaling(source.substr(0, split), source.substr(split + 1));
}

}  // namespace

std::vector<SourceFile> source_files(const std::vector<std::string>& sources, std::string_view kind,
                                     const std::vector<std::string>& names) {
  std::vector<SourceFile> files;
  for (const std::string& source : sources) {
    const SourceFile given = parse_source(source, names);
    std::error_code ignored;
    if (!fs::is_directory(given.path, ignored)) {
      files.push_back(given);
      continue;
    }
    const size_t before = files.size();
    for (const fs::path& entry : entries_of(given.path)) {
      if (lowercase(entry.filename().string()).starts_with("test_data_set_") && fs::is_directory(entry, ignored)) {
        add_folder(entry, given, kind, files);
      }
    }
    if (files.size() == before) add_folder(given.path, given, kind, files);
    if (files.size() == before) {
      throw InputError("the folder ", quote(given.path), " has no ", kind, "_N.pb, .npy or .npz files",
                       kind == "input" ? ", and no pictures" : "");
    }
  }
  return files;
}

bool is_zoo_folder(const std::string& path) {
  return exists(path + "/input_0.pb") || exists(path + "/test_data_set_0");
}

std::string stem_of(const std::string& path) { return fs::path(path).stem().string(); }

}  // namespace onnxcut::verify
