#pragma once

#include "lowering/lowering.h"

/// TensorRT's plugins in standard and tail operators. docs/plugins.md says what each computes.
namespace onnxcut::lowering {

/// The rows for the table of lowerings.
std::vector<Lowering> plugin_lowerings();

/// The model's plugin nodes, those in subgraphs too.
std::vector<const Node*> plugin_nodes(const Model& model);

/// Why a plugin node cannot be lowered at the model's opset; nothing where it can, or where the node is no plugin.
std::optional<std::string> why_plugin_stays(const Node& node, int64_t opset);
/// Whether the reason is a size that is not a number.
bool plugin_needs_fixed_shapes(const Node& node, int64_t opset);

/// The oldest opset in which each plugin of the model has its shortest form.
int64_t opset_for_plugins(const Model& model);

/// Raises the opset to that, lowers every plugin that can be lowered, and infers the model.
void lower_plugins(Model& model);

}  // namespace onnxcut::lowering
