#include "steps/support/operator_names.h"

#include <algorithm>

#include "ir/builtin_operators.h"
#include "ir/plugins.h"
#include "onnxcut/base/error.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut {
namespace {

constexpr const char* focus_name = "Focus";

/// Those that onnxcut knows, and those that the model uses.
std::vector<OperatorId> known_operators(const Model& model) {
  std::vector<OperatorId> known = {{"", focus_name, ""}};
  for (const std::string& type : standard_operator_types()) known.push_back({"", type, ""});
  for (const std::vector<OperatorRow>& rows : {extension_operators(), plugin_operators()}) {
    for (const OperatorRow& row : rows) known.push_back({row.description.domain, row.description.type, ""});
  }
  const auto add_from = [&known](const Graph& graph) {
    for (const Node* node : graph.all_nodes()) {
      if (!is_standard(node->op()) && std::ranges::count(known, node->operator_id()) == 0)
        known.push_back(node->operator_id());
    }
  };
  add_from(model.graph());
  for (const Function& function : model.functions) add_from(*function.body);
  return known;
}

/// The names that select an operator. ONNX Runtime has two of its own in the default domain, one only until ONNX
/// adopted it.
std::vector<std::string> spellings_of(const OperatorId& id, int64_t opset) {
  if (!id.domain.empty()) return {id.type, cat(id.domain, '.', id.type)};
  const std::string standard = "ai.onnx." + id.type, runtime = "com.microsoft." + id.type;
  if (id.type == "SimplifiedLayerNormalization") return {id.type, runtime};
  if (id.type == "LayerNormalization" && opset < first_opset(Op::LayerNormalization))
    return {id.type, standard, runtime};
  return {id.type, standard};
}

}  // namespace

std::vector<std::string> standard_operator_types() {
  std::vector<std::string> types;
  for (auto op = static_cast<int>(Op::Return) + 1; op < static_cast<int>(Op::FirstRegistered); ++op)
    types.emplace_back(to_string(static_cast<Op>(op)));
  return types;
}

OperatorNames::OperatorNames(const std::vector<std::string>& names, const Model& model) {
  const std::vector<OperatorId> known = known_operators(model);
  for (const std::string& name : names) add(name, known, model.opset());
}

bool OperatorNames::wants_focus() const { return contains({"", focus_name, ""}) || contains({"", "Slice", ""}); }

void OperatorNames::add(const std::string& name, const std::vector<OperatorId>& known, int64_t opset) {
  const std::optional<NamePattern> pattern = NamePattern::parse(name);
  std::vector<std::string> types;
  bool is_found = false;
  for (const OperatorId& id : known) {
    types.push_back(id.type);
    const auto is_named = [&](const std::string& text) { return pattern ? pattern->matches(text) : name == text; };
    if (std::ranges::none_of(spellings_of(id, opset), is_named)) continue;
    chosen_.emplace(id.domain, id.type);
    is_found = true;
  }
  if (!is_found)
    throw InputError(quote(name), " names no operator of ONNX or of this model",
                     pattern ? "" : did_you_mean(name, types));
}

}  // namespace onnxcut
