#pragma once

#include "onnxcut/ir/model.h"

/// What the conversion learns from ONNX's own operator schemas.
namespace onnxcut {

/// Erases the attributes that only the opset `from` knows, where they have their default value.
void erase_new_defaults(Node& node, int64_t from, int64_t to);

/// A model whose one function is the standard's definition of the node by simpler operators, if there is one.
std::optional<Model> definition_of(const Node& node, int64_t opset);

}  // namespace onnxcut
