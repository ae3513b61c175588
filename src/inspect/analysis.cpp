#include "inspect/analysis.h"

#include <algorithm>

#include "analysis/frontier.h"
#include "analysis/switches.h"
#include "fold/fold.h"
#include "ir/weight_inputs.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut::inspection {
namespace {

bool has_unproven_shape(const Value* value) {
  return value && (!value->shape() || has_size_from(value, Origin::Data) || has_size_from(value, Origin::Unknown));
}

bool has_size_from_data(const Node& node) {
  return filters(node) ||
         std::ranges::any_of(node.outputs(), [](const Value* value) { return has_size_from(value, Origin::Data); });
}

std::vector<StageSummary> summarize_stages(const Model& model) {
  const Regions regions(model);
  std::vector<StageSummary> summaries;
  for (const Regions::Stage& stage : regions.stages()) {
    StageSummary& summary = summaries.emplace_back(StageSummary{stage.is_network});
    for (const Node* node : stage.nodes) {
      if (node->op() == Op::Constant) continue;
      summary.nodes.push_back(label_of(*node));
      summary.layers += regions.role_of(*node) == NodeRole::Layer ? 1 : 0;
    }
    summary.inputs = names_of(stage.inputs);
    summary.outputs = names_of(stage.outputs);
  }
  return summaries;
}

}  // namespace

Analysis::Analysis(const Model& original) : model(original.clone()), inputs(required_inputs(model)) {
  if (const auto found = infer_shapes(model)) conflict = cat(describe(*found->node), ": ", found->reason);
  stages = summarize_stages(model);
  const auto gives_unproven_shape = [](const Node* node) {
    return std::ranges::any_of(node->outputs(), has_unproven_shape);
  };
  if (conflict.empty() && std::ranges::any_of(model.graph().nodes(), gives_unproven_shape)) {
    constexpr size_t least_weight = 4096;
    turn_weights_into_inputs(model.graph(), least_weight);
    try {
      rewrite(model, folding_rules());
    } catch (const RequestError& error) {
      conflict = error.what();
    }
    infer_shapes(model);
  }
  find_symbols();
  data = downstream_of(model.graph(), inputs, reads_only_shape);
  has_sizes_from_data = !only_switches_vary_sizes(model);
  if (!has_sizes_from_data) return;
  Values sources = results_where(model, has_size_from_data);
  // What is filtered from constants and sizes alone is the same for every input of one size.
  const ValueSet varying = downstream_of(model.graph(), inputs);
  std::erase_if(sources, [&varying](const Value* value) { return !varying.contains(value); });
  region = downstream_of(model.graph(), sources);
}

void Analysis::find_symbols() {
  std::set<std::string> taken;
  const auto visit = [&](const Value* value) {
    if (!value || !value->shape()) return;
    for (const Dim& dim : *value->shape()) {
      for (const Dim& symbol : dim.symbols()) {
        if (!labels_.emplace(symbol, symbol).second) continue;
        symbols.emplace_back(symbol, value);
        taken.insert(symbol.symbol()->name);
      }
    }
  };
  std::ranges::for_each(model.graph().inputs(), visit);
  for (const Node* node : model.graph().all_nodes()) std::ranges::for_each(node->outputs(), visit);
  std::map<std::string, Dim> input_labels;  // The axes of one name are shown as one.
  size_t number = 0;
  for (const auto& [symbol, source] : symbols) {
    Symbol named = *symbol.symbol();
    if (named.origin == Origin::Input && !named.name.empty()) {
      labels_[symbol] = input_labels.try_emplace(named.name, symbol).first->second;
      continue;
    }
    do {
      named.name = cat('n', ++number);
    } while (taken.contains(named.name));
    labels_[symbol] = Dim(named);
  }
}

Type Analysis::labelled(Type type) const {
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    try {
      dim =
          dim.substitute([this](const Dim& symbol) { return labels_.contains(symbol) ? labels_.at(symbol) : symbol; });
    } catch (const DimOverflow&) {
      dim = Dim(Symbol{});
    }
  }
  return type;
}

Values static_frontier(const Analysis& analysis) {
  if (analysis.region.empty()) return {};
  return last_static_tensors(analysis.model, Regions(analysis.model, analysis.inputs), analysis.region);
}

NodeLabel label_of(const Node& node) { return {node.name, std::string(node.op_type())}; }

}  // namespace onnxcut::inspection
