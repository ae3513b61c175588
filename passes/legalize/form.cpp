#include "legalize/form.h"

#include <algorithm>

#include "base/messages.h"
#include "onnxcut/ops/views.h"
#include "recipe/validate.h"

namespace onnxcut {
namespace {

/// An attribute's numbers or texts. A tensor or a graph has none.
Datum::List elements_of(const AttributeValue& value) {
  return std::visit(
      []<class T>(const T& held) -> Datum::List {
        if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, float> || std::is_same_v<T, std::string>) {
          return {Datum(held)};
        } else if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, std::vector<float>> ||
                             std::is_same_v<T, std::vector<std::string>>) {
          return {held.begin(), held.end()};
        } else {
          return {};
        }
      },
      value);
}

bool is_same(const Datum& element, const Datum& allowed) {
  // Attributes are float32, and JSON's numbers are not.
  if (element.as<double>() && allowed.number()) return *element.as<double>() == static_cast<float>(*allowed.number());
  return element == allowed;
}

/// Ends the sentence "the target has no Conv with ...". Absent where the input is within the limits.
std::optional<std::string> input_mismatch(const Value& x, size_t index, const InputLimits& limits) {
  const std::string input = cat("input ", index);
  if (!limits.allowed) return "an " + input;
  if (limits.constant && !x.constant()) return "a computed " + input;
  if (limits.value && uniform_value(&x) != limits.value) return cat("anything but ", *limits.value, " as ", input);
  if (!limits.types.empty() && std::ranges::count(limits.types, x.dtype()) == 0) return cat(x.dtype(), " as ", input);
  if (!limits.ranks.empty() && std::ranges::count(limits.ranks, x.rank().value_or(-1)) == 0)
    return x.rank() ? cat("rank ", *x.rank(), " in ", input) : "an unknown rank in " + input;
  return std::nullopt;
}

std::vector<std::string> mismatches(const Node& node, const OperatorForm& form) {
  std::vector<std::string> found;
  for (const auto& [name, allowed] : form.attributes) {
    const AttributeValue* value = node.attribute_or_default(name);
    for (const Datum& element : value ? elements_of(*value) : Datum::List{}) {
      if (std::ranges::any_of(allowed.items(), [&](const Datum& each) { return is_same(element, each); })) continue;
      found.push_back(cat(printable(name), ' ', excerpt(element)));
      break;
    }
  }
  for (size_t index = 0; index < form.inputs.size(); ++index) {
    const std::optional<std::string> fault =
        node.input(index) ? input_mismatch(*node.input(index), index, form.inputs[index]) : std::nullopt;
    if (fault) found.push_back(*fault);
  }
  for (auto index = static_cast<size_t>(form.max_outputs.value_or(unbounded)); index < node.outputs().size(); ++index) {
    if (node.output(index)) found.push_back(cat("an output ", index));
  }
  return found;
}

}  // namespace

std::optional<std::string> misfit(const Node& node, const std::vector<OperatorForm>& forms) {
  std::optional<std::vector<std::string>> nearest;
  for (const OperatorForm& form : forms) {
    std::vector<std::string> found = mismatches(node, form);
    if (found.empty()) return std::nullopt;
    if (!nearest || found.size() < nearest->size()) nearest = std::move(found);
  }
  return nearest ? std::optional(join(*nearest, " or ")) : std::nullopt;
}

}  // namespace onnxcut
