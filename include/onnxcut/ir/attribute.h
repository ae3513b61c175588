#pragma once

#include <variant>

#include "onnxcut/tensor/tensor.h"

namespace onnxcut {

class Graph;

/// An attribute of a kind that no pass reads (sparse tensors, types): its serialized AttributeProto, less the name.
struct OpaqueAttribute {
  std::string fields;
  bool operator==(const OpaqueAttribute&) const = default;
};

/// Inside a function: the value that the caller gives for the attribute `name`.
struct AttributeReference {
  std::string name;
  int32_t type = 0;  ///< AttributeProto's number for the kind.
  bool operator==(const AttributeReference&) const = default;
};

using AttributeValue =
    std::variant<int64_t, float, std::string, Tensor, Graph*, Ints, std::vector<float>, std::vector<std::string>,
                 std::vector<Tensor>, std::vector<Graph*>, OpaqueAttribute, AttributeReference>;

struct Attribute {
  std::string name;
  AttributeValue value;
  std::string extra;  ///< See `Node::extra`.
};

using Attributes = std::vector<Attribute>;

}  // namespace onnxcut
