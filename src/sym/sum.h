#pragma once

#include "onnxcut/sym/dim.h"

namespace onnxcut {

/// Adding many symbolic sizes one by one would take quadratic time.
Dim sum_of(const std::vector<Dim>& dims);

}  // namespace onnxcut
