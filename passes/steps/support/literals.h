#pragma once

#include "onnxcut/datum/datum.h"
#include "onnxcut/ir/attribute.h"

/// Tensors and attributes as recipes spell them. Each call throws InputError where the value will not do.
namespace onnxcut {

/// A number, a flag, a text, or evenly nested lists of them. Without a type, it is int64, float32, bool or string.
Tensor tensor_from(const Datum& written, DType dtype = DType::Undefined);

/// The same numbers as another type. Floats may be rounded, but not to infinity; nothing else may change.
Tensor converted(const Tensor& tensor, DType dtype);

/// An attribute of the same kind as `like`; without one, of the kind that its spelling suggests.
AttributeValue attribute_from(const Datum& written, const AttributeValue* like);

}  // namespace onnxcut
