#include "document.h"

#include "analysis/walks.h"
#include "infer/signature.h"
#include "interface.h"
#include "io/validate.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut::python {

void Document::will_rewire() {
  if (types_before_) return;
  inference_.update_all(model_);
  types_before_.emplace(model_);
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

void Document::succeed(const Value& old, Value& with) { successions_.emplace(&old, std::pair(successions(), &with)); }

Value* Document::successor_of(Value* value, size_t since) const {
  while (since < successions()) {
    std::pair<size_t, Value*> next{successions(), value};
    const auto [first, last] = successions_.equal_range(value);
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
  inference_.update_all(model_);
  if (types_before_) types_before_->drop_stale_declarations(model_);
  types_before_.reset();
  for (const Node* node : edited_nodes_) {
    const std::string fault = node->is_removed() || node->op() == Op::Return ? "" : violation(*node, model_);
    if (!fault.empty()) throw InputError(describe(*node), " is not valid: ", fault);
  }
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
