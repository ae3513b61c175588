#include "analysis/switches.h"

#include <algorithm>

#include "analysis/look_through.h"
#include "analysis/walks.h"
#include "onnxcut/base/text.h"
#include "onnxcut/ops/views.h"

namespace onnxcut {
namespace {

std::optional<Switch> switch_of(const Node& node) {
  const auto source_of = [](const Value* value) { return look_through(value, Through::Reshapes | Through::Casts); };
  const Value* source = source_of(node.input(0));
  if (const Node* negation = source->producer_if(Op::Not)) source = source_of(negation->input(0));
  std::string value = source->declared.dtype == DType::Bool ? "true" : "1";
  if (const Node* test = source->producer_if(Op::Equal)) {
    const size_t side = scalar_value(source_of(test->input(1))) ? 0 : 1;
    const std::optional<double> number = scalar_value(source_of(test->input(1 - side)));
    source = source_of(test->input(side));
    if (!number || !is_integer(source->declared.dtype) || std::abs(*number) > 1e15) return std::nullopt;
    value = cat(static_cast<int64_t>(*number));
  }
  return is_fed(source) ? std::optional(Switch{source, &node, value}) : std::nullopt;
}

}  // namespace

std::vector<Switch> find_switches(const Model& model) {
  std::vector<Switch> switches;
  for (const Node* node : model.graph().nodes()) {
    const std::optional<Switch> found = node->op() == Op::If ? switch_of(*node) : std::nullopt;
    if (found && std::ranges::count(switches, found->input, &Switch::input) == 0) switches.push_back(*found);
  }
  return switches;
}

bool only_switches_vary_sizes(const Model& model) {
  const auto is_sized_by_data = [](const Value* value) { return has_size_from(value, Origin::Data); };
  // Whether a size that depends on the data starts at this node.
  const auto introduces_size = [&](const Node* node) {
    if (filters(*node)) return true;
    if (node->op() == Op::If && switch_of(*node)) return false;
    return std::ranges::any_of(node->outputs(), is_sized_by_data) &&
           std::ranges::none_of(node->inputs(), is_sized_by_data);
  };
  return !find_switches(model).empty() && std::ranges::none_of(model.graph().all_nodes(), introduces_size);
}

}  // namespace onnxcut
