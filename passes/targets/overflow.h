#pragma once

#include "onnxcut/rewrite/builder.h"

namespace onnxcut {

/// Makes the output `overflow`, bool [1], true wherever `flag` is. It is added where the model has none; if the name
/// is taken by something else, it gets a suffix. Returns its name.
std::string flag_overflow(Builder& build, Value* flag);

}  // namespace onnxcut
