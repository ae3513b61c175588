// What to do next with a model of this kind.
#include <algorithm>

#include "analysis/kv_cache.h"
#include "analysis/size_formula.h"
#include "analysis/switches.h"
#include "base/messages.h"
#include "inspect/analysis.h"
#include "job/command_line.h"
#include "onnxcut/ir/registry.h"
#include "verify/inputs/sizes.h"
#include "verify/run/runner.h"

namespace onnxcut::inspection {
namespace {

Advice on_switch(const Switch& found, const std::string& path) {
  const Job job{.recipe = Recipe{.name = "set_constant"},
                .settings = {{"tensor", found.input->name}, parse_setting("value=" + found.value)}};
  return {cat("The input ", quote(found.input->name), " chooses a branch of ", describe(*found.node),
              ". A model of one branch can be cut anywhere, and suits more converters"),
          command_line(path, job)};
}

/// --dim for each name where that gives these sizes, and else --input-shape.
Job fixing_usual_sizes(const Model& original) {
  const Model model = verify::inferred(original);
  const verify::InputSpecs specs = verify::input_specs(model);
  const std::vector<Ints> sizes = verify::usual_sizes(specs, 224);
  Job job;
  std::vector<std::string> names;
  std::map<std::string, Dim> by_name;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Shape shape = specs[i].value->declared.shape.value_or(Shape{});
    bool names_suffice = true;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_constant()) continue;
      const std::string name = shape[axis].symbol() ? shape[axis].symbol()->name : "";
      if (!name.empty() && by_name.emplace(name, sizes[i][axis]).second) names.push_back(name);
      names_suffice = names_suffice && !name.empty() && by_name.at(name) == sizes[i][axis];
    }
    if (!names_suffice) job.input_shapes.push_back(cat(specs[i].value->name, ':', join(sizes[i], ",")));
  }
  for (const std::string& name : names) {
    if (evaluate_size_formula(name, by_name) != by_name.at(name))
      job.dims.push_back(cat(name, '=', to_string(by_name.at(name))));
  }
  return job;
}

bool has_runtime_operators(const Inspection& inspection) {
  return std::ranges::any_of(inspection.custom_operators,
                             [](const auto& entry) { return entry.first.starts_with("com.microsoft."); });
}

}  // namespace

bool is_detector(const Model& model) {
  return std::ranges::any_of(model.graph().all_nodes(), [](const Node* node) {
    return node->op() == Op::NonMaxSuppression || has_trait(node->op(), Trait::PostProcessing);
  });
}

std::vector<Advice> advice_on(const Model& model, const Inspection& inspection, const std::string& path) {
  std::vector<Advice> advice;
  for (const Switch& found : find_switches(model)) advice.push_back(on_switch(found, path));
  if (has_runtime_operators(inspection)) {
    advice.push_back(
        {"Few runtimes but ONNX Runtime have the operators of com.microsoft. To replace them by standard ones",
         command_line(path, {.lower = {"re:^com.microsoft"}})});
  }
  const auto has_cause = [&inspection](Origin cause) {
    return std::ranges::count(inspection.dimensions, cause, &DynamicDimension::cause) > 0;
  };
  const size_t cached = find_kv_cache(model).tensors.size();
  if (cached > 0 && inspection.stages.size() == 1) {
    advice.push_back({cat("The inputs have a KV cache of ", count_of(cached, "tensor"),
                          ". For stages of equal weight, each with the cache of its own layers"),
                      command_line(path, {}, "split --parts 2")});
  }
  if (has_cause(Origin::Data)) {
    advice.push_back({is_detector(model) ? "--static keeps the post-processing, and gives it fixed shapes"
                                         : "--static pads the sizes that depend on the data, where it proves a bound"});
  }
  if (has_cause(Origin::Input) && cached > 0) {
    advice.push_back({cat("To fix all sizes, here for one new token after ", usual_count(Tokens::Past)),
                      command_line(path, fixing_usual_sizes(model))});
  } else if (has_cause(Origin::Input)) {
    advice.push_back({"--input-shape or --dim fixes the sizes of inputs"});
  }
  return advice;
}

}  // namespace onnxcut::inspection
