#include "legalize/target_record.h"

#include <algorithm>

#include "base/messages.h"
#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

using Entry = std::pair<std::string, std::string>;

constexpr std::string_view key = "onnxcut.target";

}  // namespace

void record_target(Model& model, const Target& target) {
  Datum::Map record{{"name", target.name}, {"definitions", target.definitions}};
  if (!target.release.empty()) record.push_back({"release", target.release});
  auto entry = std::ranges::find(model.metadata, key, &Entry::first);
  if (entry == model.metadata.end()) entry = model.metadata.emplace(entry, key, "");
  entry->second = to_json(record, -1);
}

void forget_target(Model& model) {
  std::erase_if(model.metadata, [](const Entry& entry) { return entry.first == key; });
}

bool has_target_record(const Model& model) { return std::ranges::count(model.metadata, key, &Entry::first) > 0; }

std::optional<Target> recorded_target(const Model& model) {
  const auto entry = std::ranges::find(model.metadata, key, &Entry::first);
  if (entry == model.metadata.end()) return std::nullopt;
  return in_place(cat("the metadata entry ", quote(key)), [&] {
    const Datum record = parse_json(entry->second);
    const auto text = [&record](std::string_view name) {
      const Datum* found = record.find(name);
      return found && found->as<std::string>() ? *found->as<std::string>() : std::string();
    };
    const Datum* definitions = record.find("definitions");
    if (!definitions || definitions->items().empty()) throw InputError("'definitions' is missing");
    Target target = Target::restore(definitions->items(), text("release"));
    target.name = text("name");
    return target;
  });
}

}  // namespace onnxcut
