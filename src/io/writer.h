#pragma once

#include "io/tensor_proto.h"
#include "onnxcut/io/io.h"

namespace onnxcut::io {

/// The model's ModelProto. Large tensors go to `data_file`, where there is one. No weight is read yet.
Rope write_model(const Model& model, DataFile* data_file);

using DetachedWeights = decltype(SerializedParts::weights);
/// The same, but the raw data of the main graph's large initializers goes to `weights`.
Rope write_model(const Model& model, DetachedWeights& weights);

}  // namespace onnxcut::io
