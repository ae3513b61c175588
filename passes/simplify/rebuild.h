#pragma once

#include "onnxcut/rewrite/builder.h"

/// For rules that make a node anew with a small change.
namespace onnxcut {

/// Gives a new node the name and metadata of the one whose work it takes over.
Node& named_after(const Node& old, Node& node);
/// A copy on other inputs, with the same name and metadata.
Node& with_inputs(const Node& node, const Values& inputs, Builder& build);

Attributes without_attribute(Attributes attributes, std::string_view name);
/// Adds or replaces it.
Attributes with_attribute(const Attributes& attributes, Attribute attribute);

}  // namespace onnxcut
