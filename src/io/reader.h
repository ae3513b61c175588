#pragma once

#include "io/source.h"
#include "onnxcut/ir/model.h"

namespace onnxcut::io {

/// Reads a ModelProto that lies in `source`. Throws Malformed where the bytes are none, and InputError where they are
/// one that makes no sense.
Model read_model(std::string_view message, Source& source);

}  // namespace onnxcut::io
