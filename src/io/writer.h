#pragma once

#include "io/tensor_proto.h"
#include "onnxcut/ir/model.h"

namespace onnxcut::io {

/// The model's ModelProto. Large tensors go to `data_file`, where there is one. No weight is read yet.
Rope write_model(const Model& model, DataFile* data_file);

}  // namespace onnxcut::io
