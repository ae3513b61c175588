#include "io/role_metadata.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "ir/roles.h"
#include "onnxcut/base/text.h"

namespace onnxcut::io {
namespace {

using Entries = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view role_prefix = "onnxcut.role.", count_prefix = "onnxcut.count.";

bool is_role_entry(const Entries::value_type& entry) {
  return entry.first.starts_with(role_prefix) || entry.first.starts_with(count_prefix);
}

/// The axis and the output's name in "<axis>.<output>".
std::optional<std::pair<int64_t, std::string_view>> split_axis(std::string_view text) {
  uint16_t axis = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), axis);
  text.remove_prefix(end - text.data());
  if (error != std::errc() || !text.starts_with('.')) return std::nullopt;
  return std::pair<int64_t, std::string_view>(axis, text.substr(1));
}

}  // namespace

Entries metadata_with_roles(const Model& model) {
  Entries entries = model.metadata;
  std::set<std::string> keys;
  for (const auto& [key, value] : entries) keys.insert(key);
  // The checker refuses a key that occurs twice, and the user may have set one of ours.
  const auto add = [&](std::string key, std::string_view value) {
    if (keys.insert(key).second) entries.emplace_back(std::move(key), value);
  };
  for (const Port& port : model.graph().ports()) {
    if (port.role.kind != RoleKind::None) add(cat(role_prefix, port.name), to_string(port.role.kind));
    for (const OutputRole::Padding& padding : port.role.padding) {
      if (const Port* count = count_port(model.graph().ports(), padding))
        add(cat(count_prefix, padding.axis, '.', port.name), count->name);
    }
  }
  return entries;
}

bool take_roles_from_metadata(Model& model) {
  if (std::ranges::none_of(model.metadata, is_role_entry)) return false;
  Graph& graph = model.graph();
  std::map<std::string_view, uint32_t> outputs;
  for (uint32_t i = 0; i < graph.ports().size(); ++i) outputs.emplace(graph.ports()[i].name, i);

  // The index of a count among the outputs serves as its id.
  for (const auto& [whole_key, value] : model.metadata) {
    const std::string_view key = whole_key;
    if (key.starts_with(role_prefix)) {
      const auto output = outputs.find(key.substr(role_prefix.size()));
      const RoleKind kind = parse_role(value);
      if (output == outputs.end() || kind == RoleKind::None) continue;
      OutputRole& role = graph.port(output->second).role;
      role.kind = kind;
      role.count_id = role.kind == RoleKind::Count ? output->second : 0;
    } else if (key.starts_with(count_prefix)) {
      const auto padded = split_axis(key.substr(count_prefix.size()));
      if (!padded || !outputs.contains(padded->second) || !outputs.contains(value)) continue;
      graph.port(outputs.at(padded->second)).role.padding.push_back({padded->first, outputs.at(value)});
    }
  }
  std::erase_if(model.metadata, is_role_entry);
  return true;
}

}  // namespace onnxcut::io
