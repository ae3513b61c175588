#pragma once

#include "ir/builtin_operators.h"

/// The plugins that detectors are exported with for TensorRT. It finds a plugin by the node's type alone, so exporters
/// write one of several domains, or none, and each plugin has a row for each.
namespace onnxcut {

enum class Plugin : uint8_t { EfficientNms, BatchedNms, BatchedNmsDynamic, MmdeployNms, MmcvRoiAlign };

std::vector<OperatorRow> plugin_operators();

std::optional<Plugin> plugin_of(Op op);
/// Their rows. A plugin's first has the domain that we write.
std::vector<Op> operators_of(std::initializer_list<Plugin> plugins);

/// Whether the plugin node has the inputs and outputs that its makers gave it. People rebuild plugins with others.
bool has_published_operands(const Node& node);

}  // namespace onnxcut
