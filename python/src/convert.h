#pragma once

#include "handles.h"
#include "infer/signature.h"
#include "onnxcut/datum/datum.h"
#include "text.h"

/// Tensors, attributes and plain data, to and from Python objects.
namespace onnxcut::python {

/// A function or class of _convert.py.
nb::object helper(const char* name);

std::string_view view_of(const nb::bytes& bytes);
/// To be filled before Python sees it.
nb::bytes uninitialized_bytes(size_t size);

nb::object to_array(const Tensor& tensor);
Tensor to_tensor(nb::handle array);
/// Python's own numbers, and lists of them, become `wanted`; without that, int64 and float32. Arrays keep their type.
Tensor to_operand(nb::handle array, DType wanted);
/// A name, a type of NumPy's, or a number of ONNX's.
DType to_dtype(nb::handle dtype);

nb::object to_object(const NodeHandle& node, const AttributeValue& value);
/// Whole numbers become floats where the operator's signature, if it has one, takes floats.
Attribute to_attribute(const Signature* signature, const std::string& name, nb::handle object);

nb::object to_object(const Datum& datum);
Datum to_datum(nb::handle object);

}  // namespace onnxcut::python
