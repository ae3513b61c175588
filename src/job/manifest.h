#pragma once

#include "onnxcut/job/parts.h"
#include "partition/partition.h"

/// parts.json, which docs/split.md describes.
namespace onnxcut {

inline constexpr std::string_view manifest_file_name = "parts.json";

/// `files` has one name for each part.
Datum manifest_of(const Partition& partition, const std::vector<std::string>& files);

/// Reads the file, and loads the parts beside it. Throws InputError.
Partition read_manifest(const std::string& path);

}  // namespace onnxcut
