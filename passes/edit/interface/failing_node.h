#pragma once

#include "onnxcut/infer/infer.h"

namespace onnxcut {

/// Why the node must fail, in the sense of `find_failing_node`.
std::optional<std::string> failure_of(const Node& node);

/// The first node of an inferred model's main graph that must fail although its result has a shape, as a Gather with
/// an index past the end does.
std::optional<ShapeConflict> find_failing_node(const Model& model);

/// Whether sizes or indices of an inferred model come from arithmetic that only folding works out.
bool hides_sizes_in_formulas(const Model& model);

}  // namespace onnxcut
