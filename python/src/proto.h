#pragma once

#include "document.h"

namespace onnxcut::python {

/// An onnx.ModelProto. Each weight is copied into it on its own, so the whole is never serialized or parsed.
nb::object to_proto(const ModelHandle& handle);

}  // namespace onnxcut::python
