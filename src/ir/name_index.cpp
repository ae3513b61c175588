#include "ir/name_index.h"

#include <algorithm>
#include <charconv>

#include "onnxcut/base/text.h"

namespace onnxcut {
namespace {

/// Drops the stale entries on the way.
template <class Item>
std::vector<Item*> items_named(std::unordered_map<std::string, std::vector<Item*>>& table, const std::string& name) {
  const auto found = table.find(name);
  if (name.empty() || found == table.end()) return {};
  std::vector<Item*>& items = found->second;
  std::erase_if(items, [&name](const Item* item) { return item->is_removed() || item->name != name; });
  std::ranges::sort(items, {}, &Item::id);
  items.erase(std::unique(items.begin(), items.end()), items.end());
  return items;
}

}  // namespace

NameIndex::NameIndex(Graph& main) {
  for (Graph* graph : main.all_graphs()) {
    for (Value* input : graph->inputs()) add(input);
    for (Value* initializer : graph->initializers()) add(initializer);
    for (Node* node : graph->nodes()) {
      add(node);
      for (Value* output : node->outputs()) {
        if (output) add(output);
      }
    }
  }
}

Values NameIndex::values(const std::string& name) { return items_named(values_, name); }

std::vector<Node*> NameIndex::nodes(const std::string& name) { return items_named(nodes_, name); }

size_t NameIndex::taken_suffixes(const std::string& stem) {
  size_t& count = suffixes_[stem];
  while (contains(cat(stem, '_', count + 1))) ++count;
  return count;
}

void NameIndex::release(const std::string& name) {
  const size_t mark = name.rfind('_');
  const auto stem = mark == std::string::npos ? suffixes_.end() : suffixes_.find(name.substr(0, mark));
  if (stem == suffixes_.end()) return;
  size_t suffix = 0;
  std::from_chars(name.data() + mark + 1, name.data() + name.size(), suffix);
  if (suffix > 0) stem->second = std::min(stem->second, suffix - 1);
}

}  // namespace onnxcut
