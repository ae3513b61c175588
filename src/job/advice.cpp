#include "job/advice.h"

#include <algorithm>

#include "analysis/kv_cache.h"
#include "analysis/operators.h"
#include "analysis/regions.h"
#include "analysis/switches.h"
#include "analysis/walks.h"
#include "base/messages.h"
#include "edit/interface/input_shapes.h"
#include "fold/fold.h"
#include "infer/declared_operators.h"
#include "io/limits.h"
#include "ir/print.h"
#include "ir/roles.h"

namespace onnxcut {
namespace {

std::string on_switches(const Model& model) {
  const std::vector<Switch> switches = find_switches(model);
  if (switches.empty()) return {};
  const auto& [input, node, value] = switches.front();
  return cat("The input ", quote(input->name), " chooses a branch of ", describe(*node),
             "; --recipe set_constant --set ", shell_word("tensor=" + input->name), " --set value=", value,
             " keeps one alone.");
}

std::string on_data_dependence(const Model& model, const std::vector<const Node*>& nodes) {
  if (only_switches_vary_sizes(model)) return {};
  const Graph& graph = model.graph();
  std::map<std::string_view, size_t> counts;
  for (const Node* node : nodes) {
    if (node->is({Op::NonZero, Op::Compress, Op::Unique})) ++counts[node->op_type()];
  }
  std::vector<std::string> signs;
  for (const auto& [type, count] : counts) signs.push_back(cat(count, ' ', type));
  const size_t outputs =
      std::ranges::count_if(graph.outputs(), [](Value* value) { return has_size_from(value, Origin::Data); });
  if (outputs > 0) signs.push_back(count_of(outputs, "output"));
  if (signs.empty()) return {};
  return cat("Some shapes depend on the data (", join(signs), "), which most converters refuse; --static fixes them.");
}

std::string on_dynamic_inputs(const Model& model, const RunTracker& tracker) {
  for (const Value* input : model.graph().inputs()) {
    if (input->initializer() || !has_size_from(input, Origin::Input) || tracker.is_shaped_by_recipe(*input)) continue;
    const std::vector<std::string> names = input_symbol_names(model);
    return cat("The input ", quote(input->name), " has dynamic sizes; --input-shape",
               names.empty() ? "" : " or --dim " + shell_word(names.front() + "=SIZE"),
               " fixes them, and more can then be folded.");
  }
  return {};
}

std::string on_overridable_inputs(const Model& model) {
  const size_t count = overridable_inputs(model).size();
  if (count == 0) return {};
  return cat("Left ", count_of(count, "initializer"), " alone that the model also lists among its inputs, ",
             "where a caller may override them; --freeze-inputs makes them constants.");
}

std::string on_unknown_operators(const Model& model, const std::vector<const Node*>& nodes) {
  if (const std::string reason = io::limits::unknown_opset(model.opset()); !reason.empty()) {
    return cat("Passed all operators through, since ", reason, '.');
  }
  std::set<std::string> types;
  for (const Node* node : nodes) {
    if (!is_opaque(*node) || model.function_of(*node) || declared_signature(model, *node)) continue;
    types.insert(to_string(node->operator_id()));
  }
  if (types.empty()) return {};
  return cat("Passed through operators that onnxcut does not know: ", quote_some({types.begin(), types.end()}),
             "; --tensor-type or the step declare_operator gives the shapes that follow them.");
}

/// The budget stops other rewrites too, such as a fusion into a shared weight, which only -v speaks of.
std::string on_budget(const std::vector<const Node*>& nodes, size_t rewrites_left) {
  if (rewrites_left == 0) return {};
  std::vector<const Node*> unfolded;
  std::ranges::copy_if(nodes, std::back_inserter(unfolded), [](const Node* node) {
    return node->op() != Op::Constant && is_constant_expression(*node) && node->output() && node->output()->sizes();
  });
  if (unfolded.empty()) return {};
  return cat("Left ", describe(*unfolded.front()), ", of ",
             printable(to_string(unfolded.front()->output()->facts.type)), ',',
             unfolded.size() > 1 ? cat(" and ", unfolded.size() - 1, " more") : "",
             " unfolded, since the file would have grown too much.");
}

std::string on_cycling(const std::set<std::string>& rules) {
  if (rules.empty()) return {};
  return cat("Stopped rules that kept undoing each other: ", quote_some({rules.begin(), rules.end()}), '.');
}

/// Whether a network is followed by nodes that decode boxes or select among them.
bool has_detection_tail(const Model& model) {
  const Regions regions(model);
  const std::vector<const Node*> nodes = model.graph().nodes();
  const auto is_in_tail = [&regions](const Node* node) {
    return regions.is_post_processing(*node) && (selects(*node) || regions.decodes(*node));
  };
  return std::ranges::any_of(nodes, [&regions](const Node* node) { return regions.is_layer(*node); }) &&
         std::ranges::any_of(nodes, is_in_tail);
}

}  // namespace

std::vector<std::string> advice_for(const Model& model, const RunReport& run, const RunTracker& tracker) {
  const std::vector<const Node*> nodes = model.graph().all_nodes();
  std::vector<std::string> advice{on_switches(model),
                                  on_data_dependence(model, nodes),
                                  on_dynamic_inputs(model, tracker),
                                  on_overridable_inputs(model),
                                  on_unknown_operators(model, nodes),
                                  on_budget(nodes, run.rewrites.over_budget),
                                  on_cycling(run.rewrites.cycling)};
  std::erase(advice, "");
  return advice;
}

std::string advice_on_quantizing(const Model& model, const RunReport& run) {
  const auto has_role = [](const Port& port) { return port.role.kind != RoleKind::None; };
  const auto keeps_results = [](const StepReport& step) { return step.effect == Effect::KeepsResults; };
  const bool changed_detector =
      std::ranges::any_of(model.graph().ports(), has_role) && !std::ranges::all_of(run.steps, keeps_results);
  const bool ran_static = std::ranges::count(run.steps, "static", &StepReport::name) > 0;
  if (!changed_detector && !(ran_static && has_detection_tail(model))) return {};
  if (!find_kv_cache(model).tensors.empty()) return {};
  return "Do not quantize this whole file, since int8 ruins post-processing. `onnxcut split` writes the network "
         "alone for a quantizer, and `onnxcut join` puts the parts together again.";
}

}  // namespace onnxcut
