#pragma once

#include "emit_c/emit_c.h"
#include "onnxcut/datum/datum.h"

/// parts.json, which docs/split.md describes.
namespace onnxcut {

inline constexpr std::string_view manifest_file_name = "parts.json";

/// `files` has one name for each part. The program may be empty.
Datum manifest_of(const Partition& partition, const std::vector<std::string>& files, const CProgram& program);

/// Reads the file, and loads the parts beside it. Throws InputError.
Partition read_manifest(const std::string& path);

}  // namespace onnxcut
