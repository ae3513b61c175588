#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Removes the local functions that the graph does not call, even indirectly, and the imports of domains that only
/// they had.
void remove_unused_functions(Model& model);

/// Removes a node that has been expanded. Its consumers read `results`, and those without a name take over its
/// outputs'.
void replace_node(Node& node, const Values& results);

}  // namespace onnxcut
