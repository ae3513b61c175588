#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// Every rule of the simplifier, folding included. On each node, they are tried in this order.
Rules simplify_rules();

/// The rule `unroll_loop`, with other limits than the simplifier's.
Rule loop_unrolling(int64_t most_iterations, int64_t most_nodes);

/// The rule `slice_of_top_k`. ONNX gives NaN no rank, but `minds_nan` keeps ONNX Runtime's order for it.
Rule top_k_shrinking(bool minds_nan);

}  // namespace onnxcut
