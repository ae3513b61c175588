#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// Where inference has proven what a computed tensor holds, its readers get a constant instead. True if so.
bool freeze_if_known(Value* value);

}  // namespace onnxcut
