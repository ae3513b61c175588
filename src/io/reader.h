#pragma once

#include "io/source.h"
#include "onnxcut/ir/model.h"

namespace onnxcut::io {

/// Reads a ModelProto that lies in `source`. Throws Malformed where the bytes are not a ModelProto, and InputError
/// where the model is invalid.
Model read_model(std::string_view message, Source& source);

}  // namespace onnxcut::io
