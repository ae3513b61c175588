#include "ir/roles.h"

#include <algorithm>
#include <array>

namespace onnxcut {
namespace {

/// In the order of RoleKind.
constexpr auto kind_names =
    std::to_array<std::string_view>({"", "count", "overflow", "boxes", "scores", "labels", "detections"});

}  // namespace

std::string to_string(RoleKind kind) { return std::string(kind_names.at(static_cast<size_t>(kind))); }

RoleKind parse_role(std::string_view name) {
  const auto index = static_cast<size_t>(std::ranges::find(kind_names, name) - kind_names.begin());
  return index < kind_names.size() ? static_cast<RoleKind>(index) : RoleKind::None;
}

std::optional<size_t> find_output(const Graph& graph, RoleKind kind) {
  const auto found = std::ranges::find(graph.ports(), kind, [](const Port& port) { return port.role.kind; });
  return found == graph.ports().end() ? std::nullopt : std::optional<size_t>(found - graph.ports().begin());
}

const Port* count_port(const std::vector<Port>& outputs, const OutputRole::Padding& padding) {
  const auto found = std::ranges::find_if(outputs, [&padding](const Port& port) {
    return port.role.kind == RoleKind::Count && port.role.count_id == padding.count_id;
  });
  return found == outputs.end() ? nullptr : &*found;
}

uint32_t unused_count_id(const Graph& graph) {
  uint32_t highest = 0;
  for (const Port& port : graph.ports()) {
    highest = std::max(highest, port.role.count_id);
    // A reference to a removed count must not come to mean a new one.
    for (const OutputRole::Padding& padding : port.role.padding) highest = std::max(highest, padding.count_id);
  }
  return highest + 1;
}

OutputRole with_count_ids_shifted(OutputRole role, uint32_t offset) {
  if (role.kind == RoleKind::Count) role.count_id += offset;
  for (OutputRole::Padding& padding : role.padding) padding.count_id += offset;
  return role;
}

}  // namespace onnxcut
