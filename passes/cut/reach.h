#pragma once

#include <unordered_set>

#include "onnxcut/ir/graph.h"

namespace onnxcut {

using ValueSet = std::unordered_set<const Value*>;

/// What a node reads: the inputs that it is given, and what its subgraphs capture.
Values operands_of(const Node& node);

/// `ends` and all that they are computed from, looking no further back than `stops`.
ValueSet upstream_of(const Values& ends, const ValueSet& stops = {});

/// `starts` and all of `graph` that is computed from them.
ValueSet downstream_of(const Graph& graph, const Values& starts);

/// Whether the caller must give this value on every run.
inline bool is_fed(const Value* value) { return value->is_input() && !value->initializer() && value->sparse.empty(); }

/// Where inference has proven what a computed tensor holds, its readers get a constant instead. True if so.
bool freeze_if_known(Value* value);

std::vector<std::string> names_of(const Values& values);

}  // namespace onnxcut
