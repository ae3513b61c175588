#include "simplify/rebuild.h"

namespace onnxcut {

Node& named_after(const Node& old, Node& node) {
  node.name = old.name;
  node.extra = old.extra;
  return node;
}

Node& with_inputs(const Node& node, const Values& inputs, Builder& build) {
  return named_after(node, build.copy(node, inputs));
}

Attributes without_attribute(Attributes attributes, std::string_view name) {
  std::erase_if(attributes, [name](const Attribute& attribute) { return attribute.name == name; });
  return attributes;
}

Attributes with_attribute(const Attributes& attributes, Attribute attribute) {
  Attributes result = without_attribute(attributes, attribute.name);
  result.push_back(std::move(attribute));
  return result;
}

}  // namespace onnxcut
