#pragma once

#include "onnxcut/rewrite/rewriter.h"

/// Finds the tail operators again in a model that was saved static. Nothing else matches their standard forms.
namespace onnxcut::tail {

/// The one definition of an NMS of fixed shape: whether the node is a NonMaxSuppression in the standard form of a tail
/// operator, or a node of that form whose result has as many rows as NonMaxSuppression's.
bool is_in_fixed_shape_nms(const Node& node);

/// The scatter with which `standard_combined_nms` gets from this node's rows back to a static shape. Null for any other
/// node.
const Node* scatter_after(const Node& nms);

/// Replaces a NonMaxSuppression, a TopK or a RoiAlign, and what belongs to it, by the tail operator that it stands for.
Replacement recognize(Node& node, Rewriter& build);

}  // namespace onnxcut::tail
