#pragma once

#include "onnxcut/ir/graph.h"

/// Queries on the roles of a graph's outputs.
namespace onnxcut {

using RoleKind = OutputRole::Kind;

/// Such as "boxes", as files spell it.
std::string to_string(RoleKind kind);
/// RoleKind::None where no role has this name.
RoleKind parse_role(std::string_view name);

/// The index of the first output of this kind.
std::optional<size_t> find_output(const Graph& graph, RoleKind kind);
/// The output that counts the real rows of a padded axis; null where it has been removed.
const Port* count_port(const std::vector<Port>& outputs, const OutputRole::Padding& padding);
/// This id and all higher ones are unused in the graph.
uint32_t unused_count_id(const Graph& graph);
/// The role with `offset` added to its ids, for an output that moves into another graph.
OutputRole with_count_ids_shifted(OutputRole role, uint32_t offset);

}  // namespace onnxcut
