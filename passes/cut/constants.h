#pragma once

#include "analysis/walks.h"

/// Constants need not cross a cut, since each part of a model can have its own.
namespace onnxcut {

/// The values, of subgraphs too, that do not follow from constants alone.
ValueSet varying_values(const Model& model);

/// Where inference has proven what a computed tensor holds, its consumers get a constant instead. True if so.
bool freeze_if_known(Value* value);

/// Does that for all results of the graph's nodes but `kept`, so that no tensor crosses for the sake of a known size.
void freeze_known_sizes(Graph& graph, const ValueSet& kept);

}  // namespace onnxcut
