#include "steps/ports.h"

#include <algorithm>

#include "onnxcut/base/messages.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut {
namespace {

std::vector<size_t> places_of(const std::vector<std::string>& names, const std::string& name, std::string_view noun) {
  if (name.empty()) {
    if (names.size() == 1) return {0};
    throw InputError("the model has ", count_of(names.size(), noun),
                     ", so name the one that is meant: ", quote_some(names));
  }
  if (const auto found = std::ranges::find(names, name); found != names.end()) return {size_t(found - names.begin())};
  std::vector<size_t> places;
  const std::optional<NamePattern> pattern = NamePattern::parse(name);
  for (size_t i = 0; pattern && i < names.size(); ++i) {
    if (pattern->matches(names[i])) places.push_back(i);
  }
  if (places.empty()) throw InputError("the model has no ", noun, ' ', quote(name), suggest(name, names));
  return places;
}

}  // namespace

Values inputs_named(const Model& model, const std::string& name) {
  Values candidates = model.graph().inputs();
  std::erase_if(candidates, [&](const Value* input) { return input->initializer() && input->name != name; });
  std::vector<std::string> names;
  for (const Value* input : candidates) names.push_back(input->name);
  Values found;
  for (const size_t place : places_of(names, name, "input")) found.push_back(candidates[place]);
  return found;
}

std::vector<size_t> outputs_named(const Model& model, const std::string& name) {
  std::vector<std::string> names;
  for (const Port& port : model.graph().ports()) names.push_back(port.name);
  return places_of(names, name, "output");
}

}  // namespace onnxcut
