#pragma once

#include "flow/flow.h"

namespace onnxcut {

/// `ends` and all that they are computed from, looking no further back than `stops`.
ValueSet upstream_of(const Values& ends, const ValueSet& stops = {});

/// Where inference has proven what a computed tensor holds, its readers get a constant instead. True if so.
bool freeze_if_known(Value* value);

}  // namespace onnxcut
