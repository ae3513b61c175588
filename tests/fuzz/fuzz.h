#pragma once

#include <cstdint>
#include <string_view>

#include "onnxcut/base/error.h"

/// Each target defines it. It may throw an error that is meant for users; anything else is a finding.
void fuzz(std::string_view bytes);

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const onnxcut::Error&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
