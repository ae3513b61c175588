#include "document.h"

#include <algorithm>

#include "analysis/walks.h"
#include "edit/interface/failing_node.h"
#include "infer/signature.h"
#include "interface.h"
#include "io/validate.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut::python {

std::optional<ShapeConflict> Document::infer_and_find_failure() {
  const std::optional<ShapeConflict> conflict = infer_shapes(model_);
  inference_ = LazyInference(true);
  return conflict ? conflict : find_failing_node(model_);
}

void Document::will_rewire() {
  if (types_before_) return;
  could_run_before_ = !infer_and_find_failure();
  TypesBeforeEdit& types = types_before_.emplace();
  for (const Graph* graph : model_.graph().all_graphs()) {
    for (const Value* value : defined_values(*graph)) types.remember(*value);
    for (const Node* node : graph->nodes()) types.remember(*node);
    for (size_t place = 0; place < graph->outputs().size(); ++place) types.remember_output(*graph, place);
  }
  faulty_before_.clear();
  for (const Node* node : model_.graph().all_nodes()) {
    if (!violation(*node, model_).empty()) faulty_before_.insert(node);
  }
}

void Document::edited(Node* node) {
  selections_.clear();
  if (!node) return;
  inference_.outdate(*node);
  edited_nodes_.push_back(node);
}

void Document::retyped(Value& input) {
  input.facts = {input.declared};
  inference_ = LazyInference();  // only a whole pass gives each axis of each input a symbol of its own
  edited();
  for (const Use use : input.uses()) edited(use.node);
}

void Document::redirect_handles(const Value& old, Value& with) {
  redirects_.emplace(&old, std::pair(redirect_count(), &with));
}

Value* Document::follow_redirects(Value* value, size_t since) const {
  while (since < redirect_count()) {
    std::pair<size_t, Value*> next{redirect_count(), value};
    const auto [first, last] = redirects_.equal_range(value);
    for (auto entry = first; entry != last; ++entry) {
      if (entry->second.first >= since && entry->second.first < next.first) next = entry->second;
    }
    since = next.first + 1;
    value = next.second;
  }
  return value;
}

void Document::set_inputs(Values inputs) {
  Graph& graph = model_.graph();
  const ValueSet listed(inputs.begin(), inputs.end());
  unlisted_inputs_.clear();
  for (Value* old : graph.inputs()) {
    if (listed.contains(old) || !is_fed(old) || old->uses().empty()) continue;
    unlisted_inputs_.insert(old);
    inputs.push_back(old);
  }
  for (Value* input : inputs) {
    if (!input->is_input() && input->initializer()) input->declared = Type::of(*input->initializer());
  }
  graph.set_inputs(inputs);
  inference_ = LazyInference();
  for (Value* input : inputs) retyped(*input);
}

Values Document::listed_inputs(const Graph& graph) const {
  Values inputs = graph.inputs();
  std::erase_if(inputs, [this](const Value* input) { return unlisted_inputs_.contains(input); });
  return inputs;
}

void Document::drop_unlisted_inputs(Model& copy) const {
  if (unlisted_inputs_.empty()) return;
  copy.graph().remove_dead_code();
  Values kept;
  for (size_t i = 0; i < copy.graph().inputs().size(); ++i) {
    Value* input = copy.graph().inputs()[i];
    if (!unlisted_inputs_.contains(model_.graph().inputs()[i])) {
      kept.push_back(input);
    } else if (!input->uses().empty()) {
      throw InputError("the outputs still need ", quote(input->name), ", which is no longer among the inputs");
    }
  }
  copy.graph().set_inputs(kept);
}

const Type& Document::type_of(const Value& value) {
  if (value.is_input() && !value.graph().owner()) return value.declared;
  inference_.update(model_, value);
  return value.facts.type;
}

const Selection& Document::selection(Graph& graph) { return selections_.try_emplace(&graph, graph).first->second; }

void Document::check_edits() {
  if (edited_nodes_.empty()) return;
  io::validate(model_);
  const std::optional<ShapeConflict> failure = infer_and_find_failure();
  if (types_before_) types_before_->drop_stale_declarations(model_);
  if (std::ranges::count(edited_nodes_, Op::Return, &Node::op) > 0) check_output_types(model_.graph());
  // A new type may break a node far from the edit. Faults that the file had are not the edit's.
  const std::unordered_set<const Node*> edited(edited_nodes_.begin(), edited_nodes_.end());
  const ValueSet needed = upstream_of(model_.graph().outputs());
  const auto is_needed = [&needed](const Node* node) {
    return std::ranges::any_of(node->outputs(), [&](const Value* output) { return needed.contains(output); });
  };
  for (const Node* node : model_.graph().all_nodes()) {
    if (!edited.contains(node) && (!types_before_ || faulty_before_.contains(node) || !is_needed(node))) continue;
    const std::string fault = violation(*node, model_);
    if (!fault.empty()) throw InputError(describe(*node), " is not valid: ", fault);
  }
  if (failure && types_before_ && could_run_before_ && is_needed(failure->node))
    throw InputError(describe(*failure->node), " could no longer run: ", failure->reason);
  types_before_.reset();
  correct_declared_outputs(model_);
  edited_nodes_.clear();
}

Model Document::snapshot() {
  check_edits();
  Model copy = model_.clone();
  drop_unlisted_inputs(copy);
  return copy;
}

void Document::write(const std::function<void(const Model&)>& writer) {
  Model model = snapshot();
  name_interface(model.graph());
  without_gil([&, is_inferred = inference_.is_current()] {
    if (!is_inferred) infer_shapes(model);
    writer(model);
  });
}

ModelHandle read_model(const std::function<Model()>& load) {
  Model model;
  without_gil([&] { model = load(); });
  return {std::make_shared<Document>(std::move(model))};
}

}  // namespace onnxcut::python
