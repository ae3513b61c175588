#include "partition/pipeline/pipeline.h"

#include <algorithm>
#include <set>

#include "base/messages.h"
#include "cut/constants.h"
#include "cut/end_types.h"
#include "onnxcut/infer/infer.h"
#include "partition/pipeline/branches.h"
#include "verify/run/runner.h"

namespace onnxcut::pipeline {
namespace {

ValueSet with_outputs(ValueSet values, const Graph& graph) {
  values.insert(graph.outputs().begin(), graph.outputs().end());
  return values;
}

/// Gives each output a node's result of its own, which bears its name, unless it is the input of that name.
void separate_outputs(Graph& graph) {
  const std::vector<bool> needs_identity = graph.outputs_needing_identity();
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    if (!needs_identity[i] && output->is_input()) continue;
    if (needs_identity[i] || !output->producer()) {
      Value* copy = graph.add_node(Op::Identity, {output}).output();
      copy->facts = output->facts;
      graph.set_output(i, output = copy);
    }
    output->name = graph.ports()[i].name;
  }
}

/// The names and types of the tensors between stages.
class Crossings {
 public:
  explicit Crossings(const Model& model) {
    for (const Value* input : model.graph().inputs()) add({input->name, input->declared, input->info_extra}, input);
    for (size_t i = 0; i < model.graph().ports().size(); ++i) add(model.graph().ports()[i], model.graph().outputs()[i]);
  }

  const Port& port_of(const Value* value) const { return ports_.at(value); }

  void add(const Value* value, Type type) {
    const std::string stem = value->name.empty() ? lowercase(value->producer()->op_type()) : value->name;
    std::string name = value->is_output() ? port_of(value).name : stem;
    for (size_t number = 2; !value->is_output() && names_.contains(name); ++number) name = cat(stem, '_', number);
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      Dim& size = (*type.shape)[axis];
      if (!size.is_constant()) size = symbol_named(name_of(size).value_or(cat(name, "_dim", axis)));
    }
    names_.insert(name);
    ports_.try_emplace(value, Port{name, {}, value->info_extra}).first->second.declared = type;
  }

 private:
  void add(const Port& port, const Value* value) {
    names_.insert(port.name);
    ports_.emplace(value, port);
  }

  Dim symbol_named(const std::string& name) {
    return symbols_.try_emplace(name, Symbol{Origin::Input, name}).first->second;
  }

  /// In terms of the inputs' dimensions, so that the same --dim suits every part.
  std::optional<std::string> name_of(const Dim& size) try {
    const auto has_name = [](const Dim& each) {
      return each.symbol()->origin == Origin::Input && !each.symbol()->name.empty();
    };
    if (!std::ranges::all_of(size.symbols(), has_name)) return std::nullopt;
    const Dim named = size.substitute([this](const Dim& each) { return symbol_named(each.symbol()->name); });
    const std::string text = to_string(named);
    const bool is_plain = named.symbol() || (!named.is_constant() && text.find('(') == std::string::npos);
    return is_plain ? std::optional(text) : std::nullopt;
  } catch (const DimOverflow&) {
    return std::nullopt;
  }

  std::unordered_map<const Value*, Port> ports_;
  std::set<std::string> names_;
  std::map<std::string, Dim> symbols_;
};

struct Ends {
  Values inputs, outputs;
};

Model extract(const Model& model, const Ends& ends, const Crossings& crossings) {
  Values all = ends.outputs;
  std::ranges::copy(ends.inputs, std::back_inserter(all));
  auto [part, copies] = verify::clone_with(model, all);
  Graph& graph = part.graph();
  graph.clear_outputs();
  Values inputs;
  for (size_t i = 0; i < all.size(); ++i) {
    const Port& port = crossings.port_of(all[i]);
    if (i < ends.outputs.size()) {
      graph.add_output(copies[i], {port.name, port.declared, port.extra});
    } else if (copies[i]->is_input()) {
      inputs.push_back(copies[i]);
    } else {
      inputs.push_back(graph.add_input(port.name, port.declared));
      copies[i]->name.clear();
      copies[i]->replace_uses_with(inputs.back());
    }
  }
  graph.remove_dead_code();
  graph.set_inputs(inputs);
  graph.remove_dead_code();
  // A model frees no removed node, so each part would otherwise hold the whole graph.
  return verify::inferred(part);
}

/// `given` are tensors that their stage is to give, even if no later one reads them.
Partition extract_stages(Model& model, const std::vector<Node*>& nodes, const std::vector<size_t>& stage_ends,
                         const ValueSet& varying, const ValueSet& given = {}) {
  const Graph& graph = model.graph();
  std::unordered_map<const Node*, size_t> stages;
  std::vector<ValueSet> entering(stage_ends.size());
  ValueSet leaving = given;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const size_t stage = stages[nodes[i]] = std::ranges::upper_bound(stage_ends, i) - stage_ends.begin();
    for (const Value* operand : operands_of(*nodes[i])) {
      if (!varying.contains(operand) || (operand->producer() && stages.at(operand->producer()) == stage)) continue;
      entering[stage].insert(operand);
      if (operand->producer()) leaving.insert(operand);
    }
  }
  std::vector<Ends> ends(stage_ends.size());
  Values crossing;
  for (Value* value : defined_values(graph)) {
    for (size_t stage = 0; stage < ends.size(); ++stage) {
      if (entering[stage].contains(value)) ends[stage].inputs.push_back(value);
    }
    if (!leaving.contains(value)) continue;
    crossing.push_back(value);
    ends[stages.at(value->producer())].outputs.push_back(value);
  }
  for (Value* output : graph.outputs()) {
    if (!output->producer() || leaving.contains(output)) continue;
    (stages.contains(output->producer()) ? ends[stages.at(output->producer())] : ends.back()).outputs.push_back(output);
  }

  Crossings crossings(model);
  const std::vector<Type> types = types_at_ends(model, crossing);
  for (size_t i = 0; i < crossing.size(); ++i) crossings.add(crossing[i], types[i]);
  Partition partition{.outputs = graph.ports()};
  for (const Value* input : graph.inputs()) partition.inputs.push_back(crossings.port_of(input));
  for (const Ends& of_stage : ends) partition.parts.push_back({true, extract(model, of_stage, crossings)});
  return partition;
}

/// The If that holds nearly all weights, as that of a merged decoder does.
Node* dominant_if(const std::vector<Node*>& nodes, const ValueSet& varying) {
  constexpr double least_share = 0.75;
  Node* heaviest = nullptr;
  double most = 0, total = 0;
  for (Node* node : nodes) {
    const double bytes = bytes_of(weights_of(*node, varying));
    total += bytes;
    if (bytes > most) heaviest = node;
    most = std::max(most, bytes);
  }
  return heaviest && heaviest->op() == Op::If && most >= least_share * total ? heaviest : nullptr;
}

Partition divide_in_order(Model& model, const std::vector<Values>& cuts, const ValueSet& given) {
  separate_outputs(model.graph());
  const ValueSet varying = varying_values(model);
  Schedule schedule(model.graph(), varying);
  for (const Values& cut : cuts) {
    const size_t before = schedule.nodes().size();
    for (const Value* tensor : cut) {
      if (given.contains(tensor) && (!tensor->producer() || !varying.contains(tensor)))
        throw RequestError(quote(tensor->name), " is an input or a constant: nothing comes before it");
    }
    schedule.add_stage(cut);
    if (schedule.nodes().size() == before)
      throw RequestError("nothing lies between the other cuts and ", quote_some(names_of(cut)));
  }
  const size_t before = schedule.nodes().size();
  schedule.add_stage(model.graph().outputs());
  if (schedule.nodes().size() == before) throw RequestError("nothing comes after ", quote_some(names_of(cuts.back())));
  return extract_stages(model, schedule.nodes(), schedule.ends(), varying, given);
}

}  // namespace

Partition divide_evenly(Model& model, size_t count) {
  freeze_known_sizes(model.graph(), with_outputs({}, model.graph()));
  separate_outputs(model.graph());
  model.graph().remove_dead_code();
  const ValueSet varying = varying_values(model);
  const Traffic traffic(model, varying);
  Schedule schedule(model.graph(), varying);
  schedule.add_stage(model.graph().outputs());
  Node* branching = count > 1 ? dominant_if(schedule.nodes(), varying) : nullptr;
  if (!branching)
    return extract_stages(model, schedule.nodes(), balanced_ends(schedule.nodes(), count, varying, traffic), varying);

  std::vector<Values> cuts;
  for (const Node* stage : divide_if(*branching, count, varying, traffic)) cuts.push_back(results_of(*stage));
  cuts.pop_back();
  infer_shapes(model);
  return divide_in_order(model, cuts, {});
}

Partition divide_at(Model& model, std::vector<Values> cuts) {
  ValueSet given;
  for (const Values& cut : cuts) given.insert(cut.begin(), cut.end());
  freeze_known_sizes(model.graph(), with_outputs(given, model.graph()));
  std::ranges::stable_sort(cuts, {}, [](const Values& cut) { return upstream(cut).size(); });
  return divide_in_order(model, cuts, given);
}

}  // namespace onnxcut::pipeline
