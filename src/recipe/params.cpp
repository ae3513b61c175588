#include "recipe/params.h"

#include <set>

#include "base/messages.h"
#include "recipe/validate.h"

namespace onnxcut {
std::optional<std::string> sole_reference(const Datum& datum) {
  const auto* text = datum.as<std::string>();
  if (!text || !text->starts_with("${") || text->find('}') != text->size() - 1) return std::nullopt;
  return text->substr(2, text->size() - 3);
}

Remediable<InputError> unset_parameter(std::string_view reason, const std::string& name) {
  return {reason, "Give it one", remedy::SetParameter{name, "VALUE"}};
}

Params::Params(const Datum* defaults, std::string folder, size_t& budget)
    : recipe_{std::move(folder)}, budget_(&budget) {
  if (!defaults || defaults->is_null()) return;
  const auto* entries = defaults->as<Datum::Map>();
  if (!entries) throw InputError("'params' takes an object of names and defaults, not ", excerpt(*defaults));
  for (const auto& [name, value] : *entries) params_[name] = {value, recipe_};
}

std::vector<std::string> Params::names() const {
  std::vector<std::string> names;
  for (const auto& [name, param] : params_) names.push_back(name);
  return names;
}

bool Params::set(const std::string& name, const Datum& value, const Provenance& provenance) {
  const auto found = params_.find(name);
  if (found == params_.end()) return false;
  found->second = {value, provenance};
  return true;
}

const Params::Param& Params::find(const std::string& name) const {
  const auto found = params_.find(name);
  if (found == params_.end()) throw InputError("'params' has no ", quote(name), suggest(name, names()));
  return found->second;
}

void Params::spend(size_t bytes) const {
  if (bytes > *budget_) throw InputError("the recipe expands past the limit of ", max_expanded_bytes >> 20, " MiB");
  *budget_ -= bytes;
}

void Params::spend_on(const Datum& datum) const {
  spend(sizeof(void*));
  if (const auto* text = datum.as<std::string>()) spend(text->size());
  if (const auto* items = datum.as<Datum::List>()) {
    for (const Datum& item : *items) spend_on(item);
  }
  if (const auto* entries = datum.as<Datum::Map>()) {
    for (const auto& [key, value] : *entries) {
      spend(key.size());
      spend_on(value);
    }
  }
}

std::string Params::expand_text(std::string_view text) const {
  std::string result;
  for (size_t open = text.find("${"); open != std::string_view::npos; open = text.find("${")) {
    result += text.substr(0, open);
    if (open > 0 && text[open - 1] == '$') {
      result += '{';
      text.remove_prefix(open + 2);
      continue;
    }
    const size_t close = text.find('}', open);
    if (close == std::string_view::npos) throw InputError("a '${' lacks its '}'");
    const std::string name(text.substr(open + 2, close - open - 2));
    const Datum& value = find(name).value;
    if (value.is_null()) throw unset_parameter(cat(quote(name), " has no value"), name);
    spend_on(value);
    result += value.as<std::string>() ? *value.as<std::string>() : to_json(value, -1);
    text.remove_prefix(close + 1);
  }
  return result += text;
}

Datum Params::expand(const Datum& written) const {
  if (const auto name = sole_reference(written)) {
    const Datum& value = find(*name).value;
    spend_on(value);
    return value;
  }
  if (const auto* text = written.as<std::string>()) return expand_text(*text);
  if (const auto* items = written.as<Datum::List>()) {
    Datum::List expanded;
    for (const Datum& item : *items) expanded.push_back(expand(item));
    return expanded;
  }
  if (const auto* entries = written.as<Datum::Map>()) {
    Datum::Map expanded;
    std::set<std::string> keys;
    for (const auto& [key, value] : *entries) {
      // A null that is written out may remove something; a parameter that is not set must not.
      if (const auto name = sole_reference(value); name && find(*name).value.is_null()) continue;
      expanded.push_back({expand_text(key), expand(value)});
      if (!keys.insert(expanded.back().key).second) {
        throw InputError("the key ", quote(expanded.back().key), " is given twice");
      }
    }
    return expanded;
  }
  return written;
}

const Provenance& Params::provenance_of(const Datum& written) const {
  const auto name = sole_reference(written);
  return name ? find(*name).provenance : recipe_;
}

}  // namespace onnxcut
