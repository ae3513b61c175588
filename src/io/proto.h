#pragma once

#include "onnxcut/ir/attribute.h"

/// Single serialized messages, for the layers that talk to libonnx or read its files.
namespace onnxcut {

/// An AttributeProto. Graphs in it are written empty.
std::string serialize_attribute(const Attribute& attribute);
/// A TensorProto.
std::string serialize_tensor(const Tensor& tensor);
/// Reads a TensorProto. Throws InputError.
Tensor parse_tensor(std::string_view bytes);

}  // namespace onnxcut
