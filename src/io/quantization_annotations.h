#pragma once

#include <functional>

#include "io/encoder.h"
#include "io/names.h"
#include "io/tensor_proto.h"

/// GraphProto.quantization_annotation, in both directions. In between, a tensor's annotation and a copy of its
/// parameters lie in `Value::info_extra`. So they follow the tensor through renames, fusions and cuts, and are removed
/// with it.
namespace onnxcut::io {

/// Reads one TensorAnnotation. It is dropped where `find` knows no such tensor, or a parameter is not stored.
void read_quantization_annotation(std::string_view message, const std::function<Value*(std::string_view)>& find);

/// Writes the annotations of the graph's values. Returns the parameters that the caller must write as initializers,
/// because the graph has them no longer: usually no node reads a scale or a zero point.
std::vector<StoredTensor> write_quantization_annotations(Encoder& out, const Graph& graph, ValueNames& names);

}  // namespace onnxcut::io
