#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// Constant folding within the size budget, folding of shape arithmetic, and constant If.
Rules folding_rules();

/// Whether folding would replace the node by its result, if that were small enough.
bool is_constant_expression(const Node& node);

/// Moves a branch's contents into the graph that is being built in, and returns the branch's results.
Values hoist(Graph& branch, Rewriter& build);

}  // namespace onnxcut
