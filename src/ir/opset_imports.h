#pragma once

#include <algorithm>

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// The domains that a model or a function imports, with their versions.
using OpsetImports = decltype(Function::opsets);

/// 0 where the domain is not imported.
inline int64_t imported_version(const OpsetImports& imports, std::string_view domain) {
  const auto import = std::ranges::find(imports, domain, &OpsetImports::value_type::first);
  return import == imports.end() ? 0 : import->second;
}

}  // namespace onnxcut
