#include "steps/support/ports.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/walks.h"
#include "base/messages.h"
#include "onnxcut/recipe/select.h"
#include "recipe/repeats.h"

namespace onnxcut {
namespace {

using Names = std::vector<std::string>;

/// For a name that no candidate bears: the empty one, or a pattern.
std::vector<size_t> places_matching(const Names& names, const std::string& name, std::string_view noun) {
  if (name.empty()) {
    if (names.size() == 1) return {0};
    throw InputError("the model has ", count_of(names.size(), noun),
                     ", so name the one that is meant: ", quote_some(names));
  }
  std::vector<size_t> places;
  const std::optional<NamePattern> pattern = NamePattern::parse(name);
  for (size_t i = 0; pattern && i < names.size(); ++i) {
    if (pattern->matches(names[i])) places.push_back(i);
  }
  if (places.empty()) throw InputError("the model has no ", noun, ' ', quote(name), suggest(name, names));
  return places;
}

}  // namespace

Values inputs_named(const Model& model, const Names& names) {
  Values candidates, found;
  std::unordered_map<std::string_view, Value*> by_name;
  for (Value* input : model.graph().inputs()) {
    if (!input->name.empty()) by_name.emplace(input->name, input);
    if (!input->initializer()) candidates.push_back(input);
  }
  for (const std::string& name : names) {
    if (by_name.contains(name)) {
      found.push_back(by_name.at(name));
    } else {
      for (const size_t place : places_matching(names_of(candidates), name, "input"))
        found.push_back(candidates[place]);
    }
  }
  return without_repeats(found);
}

std::vector<size_t> outputs_named(const Model& model, const Names& names) {
  const Names candidates = output_names(model.graph());
  std::unordered_map<std::string_view, size_t> by_name;
  for (size_t i = 0; i < candidates.size(); ++i) by_name.emplace(candidates[i], i);
  std::vector<size_t> found;
  for (const std::string& name : names) {
    if (by_name.contains(name)) {
      found.push_back(by_name.at(name));
    } else {
      std::ranges::copy(places_matching(candidates, name, "output"), std::back_inserter(found));
    }
  }
  return without_repeats(found);
}

}  // namespace onnxcut
