#include "verify/inputs/data_paths.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/mapped_file.h"
#include "base/messages.h"

namespace onnxcut::verify {
namespace {

namespace fs = std::filesystem;

bool exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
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
    entries.push_back(entry->path());
  }
  if (error) throw InputError("cannot read the folder ", quote(folder.string()), ": ", error.message());
  std::ranges::sort(entries, {}, natural_key);
  return entries;
}

/// Goes by the extension first, so that a damaged image is reported, and else by the contents.
bool is_image_file(const fs::path& path) {
  std::error_code ignored;
  bool found = has_image_ending(path);
  if (!found && fs::is_regular_file(path, ignored))
    MappedFile(path).read([&](std::string_view bytes) { found = is_image(bytes); });
  return found;
}

struct Listing {
  std::vector<SourceFile> files;
  std::vector<std::string> skipped;
};

void add_entry(const fs::path& entry, SourceFile file, std::string_view kind, Listing& listing) {
  const std::string stem = lowercase(entry.stem().string()), extension = lowercase(entry.extension().string());
  const bool is_array = extension == ".npy" || extension == ".npz";
  // A folder may hold both inputs and expected outputs; skip the other kind.
  if ((is_array || extension == ".pb") && stem.starts_with(kind == "input" ? "output_" : "input_")) return;
  const bool is_visible_file = !stem.starts_with('.') && !is_folder(entry);
  if (is_visible_file &&
      (is_array || (extension == ".pb" && stem.starts_with(kind)) || (kind == "input" && is_image_file(entry)))) {
    file.path = entry.string();
    listing.files.push_back(std::move(file));
  } else {
    listing.skipped.push_back(entry.string());
  }
}

void add_entries(const std::vector<fs::path>& entries, SourceFile given, std::string_view kind, Listing& listing) {
  const size_t first = listing.files.size();
  for (const fs::path& entry : entries) {
    given.starts_sample = listing.files.size() == first;
    add_entry(entry, given, kind, listing);
  }
}

/// A model zoo's folder has its samples in subfolders.
void add_folder(const SourceFile& given, std::string_view kind, Listing& listing) {
  const size_t before = listing.files.size();
  std::vector<fs::path> others;
  for (const fs::path& entry : entries_of(given.path)) {
    if (lowercase(entry.filename().string()).starts_with("test_data_set_") && is_folder(entry)) {
      add_entries(entries_of(entry), given, kind, listing);
    } else if (lowercase(entry.extension().string()) != ".onnx") {
      others.push_back(entry);
    }
  }
  if (listing.files.size() > before) {
    listing.skipped.insert(listing.skipped.end(), others.begin(), others.end());
    return;
  }
  add_entries(others, given, kind, listing);
  if (listing.files.size() == before) {
    throw InputError("the folder ", quote(given.path), " has no ", kind, "_N.pb, .npy or .npz files",
                     kind == "input" ? ", and no images" : "");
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

Listing list(const std::vector<std::string>& sources, std::string_view kind, const std::vector<std::string>& names) {
  Listing listing;
  for (const std::string& source : sources) {
    const SourceFile given = parse_source(source, names);
    if (is_folder(given.path)) {
      add_folder(given, kind, listing);
    } else {
      listing.files.push_back(given);
    }
  }
  return listing;
}

}  // namespace

std::vector<SourceFile> source_files(const std::vector<std::string>& sources, std::string_view kind,
                                     const std::vector<std::string>& names) {
  return list(sources, kind, names).files;
}

std::string note_on_skipped_files(const std::vector<std::string>& sources, std::string_view kind,
                                  const std::vector<std::string>& names) {
  const std::vector<std::string> skipped = list(sources, kind, names).skipped;
  return skipped.empty() ? "" : cat("not read as ", kind, " data: ", quote_some(skipped));
}

bool has_image_ending(const std::string& path) {
  constexpr std::array endings{".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe",  ".jpeg", ".jpg",
                               ".jxl",  ".pbm", ".pgm", ".png",  ".pnm",  ".ppm",  ".tif", ".tiff", ".webp"};
  return std::ranges::count(endings, lowercase(fs::path(path).extension().string())) > 0;
}

bool is_zoo_folder(const std::string& path) {
  return exists(path + "/input_0.pb") || exists(path + "/test_data_set_0");
}

std::string stem_of(const std::string& path) { return fs::path(path).stem().string(); }

}  // namespace onnxcut::verify
