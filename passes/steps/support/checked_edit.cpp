#include "steps/support/checked_edit.h"

#include <algorithm>
#include <utility>

#include "analysis/walks.h"
#include "edit/interface/failing_node.h"
#include "edit/interface/input_shapes.h"
#include "fold/fold.h"
#include "infer/signature.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {
namespace {

/// As text, since each inference makes its own symbols for data-dependent sizes.
std::string types_of(const Values& values) {
  std::string text;
  for (const Value* value : values) text += value ? to_string(value->facts.type) : "-";
  return text;
}

/// Whether consumers may look past the facts of the node's results: at a constant, or at how sizes and indices come
/// about.
bool is_looked_into(const Node& node) {
  return std::ranges::any_of(results_of(node), [](const Value* result) {
    return result->producer_if(Op::Constant) || result->dtype() == DType::Int64 || result->dtype() == DType::Int32;
  });
}

/// Removes each of the values that nothing reads, and all that only those needed.
void remove_unread(Graph& graph, Values values, NameIndex& names) {
  while (!values.empty()) {
    Value* value = values.back();
    values.pop_back();
    if (!value || value->is_removed() || value->is_input() || !value->uses().empty()) continue;
    if (Node* producer = value->producer(); !producer) {
      names.release(value->name);
      graph.remove_initializer(value);
    } else if (!producer->is_used()) {
      std::ranges::copy(operands_of(*producer), std::back_inserter(values));
      names.release(producer->name);
      for (const Value* result : results_of(*producer)) names.release(result->name);
      graph.remove(*producer);
    }
  }
}

[[noreturn]] void refuse(const ShapeConflict& failure) {
  throw RequestError(describe(*failure.node), " could no longer run: ", failure.reason);
}

}  // namespace

void EditCheck::remember(const Node& node) {
  if (nodes_.contains(&node)) return;
  nodes_[&node] = {types_of(node.inputs()), violation(node, model_)};
  types_.remember(node);
  could_run_ = could_run_ && (node.graph().owner() || !failure_of(node));
}

void EditCheck::remember_output(size_t place) {
  const Graph& graph = model_.graph();
  outputs_.emplace(graph.ports()[place].name, types_of({graph.outputs()[place]}));
  types_.remember_output(graph, place);
}

/// What has not been announced is still as it was.
void EditCheck::remember_the_rest() {
  const auto is_new = [this](const Value* value) { return value && value->id() > newest_value_; };
  for (const Graph* graph : model_.graph().all_graphs()) {
    for (const Value* value : defined_values(*graph)) {
      if (!is_new(value)) types_.remember(*value);
    }
    for (const Node* node : graph->nodes()) {
      if (std::ranges::none_of(node->outputs(), is_new)) remember(*node);
    }
    if (graph->owner() && std::ranges::any_of(graph->owner()->outputs(), is_new)) continue;
    for (size_t i = 0; i < graph->outputs().size(); ++i)
      graph->owner() ? types_.remember_output(*graph, i) : remember_output(i);
  }
}

void EditCheck::will_change_anything() {
  if (remembers_all_) return;
  remembers_all_ = true;
  editor_.set_local(false);
  remember_the_rest();
}

void EditCheck::will_change(Node& node) {
  if (node.graph().owner() || !node.subgraphs().empty() || is_looked_into(node)) will_change_anything();
  if (nodes_.contains(&node)) return;
  remember(node);
  Change& change = changes_.emplace_back(Change{&node, node.inputs()});
  for (const Value* input : node.inputs()) change.types.push_back(input ? input->facts.type : Type());
}

void EditCheck::will_rewire(const std::vector<Use>& uses) {
  // New nodes are found from those that read them.
  if (uses.empty()) will_change_anything();
  for (const auto& [node, index] : uses) {
    if (node->op() != Op::Return || node->graph().owner()) {
      will_change(*node);
    } else {
      remember_output(index);
      output_changes_.push_back({index, node->input(index), node->input(index)->facts.type});
    }
  }
}

bool EditCheck::is_valid(const Node& node) const { return violation(node, model_).empty() && !failure_of(node); }

bool EditCheck::keeps_types(const Change& change) {
  Node& node = *change.node;
  const auto has_type = [](const Value* input, const Type& type) {
    return input ? input->shape() && input->facts.type == type : type == Type();
  };
  if (!std::ranges::equal(node.inputs(), change.types, has_type)) return false;
  const Values results = results_of(node);
  std::vector<Facts> old;
  for (Value* result : results) old.push_back(std::exchange(result->facts, {}));
  bool are_same = !infer_node(model_, node);
  for (size_t i = 0; i < results.size(); ++i) are_same &= std::exchange(results[i]->facts, old[i]) == old[i];
  return are_same;
}

/// Returns false where the edit may bear on more than it has touched. Old values then still have their old facts.
bool EditCheck::finish_locally() {
  if (!editor_.is_local() || editor_.has_dead_code()) return false;
  Graph& graph = model_.graph();
  Values before, after;
  for (const Change& change : changes_) {
    std::ranges::copy_if(change.inputs, std::back_inserter(before), std::identity());
    std::ranges::copy(operands_of(*change.node), std::back_inserter(after));
  }
  for (const OutputChange& change : output_changes_) {
    before.push_back(change.value);
    after.push_back(graph.outputs()[change.place]);
  }
  const auto is_fine = [this](Node* added) {
    return added->subgraphs().empty() && !infer_node(model_, *added) && is_valid(*added);
  };
  const auto is_contained = [this](const Change& change) {
    return editor_.keeps_order(*change.node) && keeps_types(change) && is_valid(*change.node);
  };
  const auto keeps_output = [&](const OutputChange& change) {
    const Value* now = graph.outputs()[change.place];
    return now->name == graph.ports()[change.place].name && now->shape() && now->facts.type == change.type &&
           !editor_.is_name_bearer(change.value);
  };
  if (!std::ranges::all_of(editor_.enter_new_nodes(after), is_fine) || !std::ranges::all_of(changes_, is_contained) ||
      !std::ranges::all_of(output_changes_, keeps_output))
    return false;
  for (Value* value : before) editor_.names().add(value);
  remove_unread(graph, std::move(before), editor_.names());
  return true;
}

/// Faults that were there before are not the edit's.
void EditCheck::check_signatures() const {
  for (const Node* node : model_.graph().all_nodes()) {
    const std::string fault = violation(*node, model_);
    const auto old = nodes_.find(node);
    if (fault.empty() || (old != nodes_.end() && old->second.fault == fault)) continue;
    throw RequestError(describe(*node), " would not be valid at opset ", model_.opset(node->operator_id().domain), ": ",
                       fault);
  }
}

/// Whether an output, or anything that an old node reads, is proven to be of another type than it was.
bool EditCheck::types_changed() const {
  const auto differ = [](const std::string& old, const Values& values) {
    return std::ranges::all_of(values, [](const Value* value) { return !value || value->shape(); }) &&
           old != types_of(values);
  };
  const Graph& graph = model_.graph();
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    const auto old = outputs_.find(graph.ports()[i].name);
    if (old != outputs_.end() && differ(old->second, {graph.outputs()[i]})) return true;
  }
  return std::ranges::any_of(graph.all_nodes(), [&](const Node* node) {
    return nodes_.contains(node) && differ(nodes_.at(node).input_types, node->inputs());
  });
}

void EditCheck::finish() {
  if (finish_locally()) return;
  try {
    will_change_anything();
    model_.graph().remove_dead_code();
  } catch (const InputError& cycle) {
    throw RequestError("after this edit ", cycle.what());
  }
  infer_shapes(model_);
  types_.drop_stale_declarations(model_);
  check_signatures();
  if (types_changed()) forget_declared_sizes(model_);
  if (const std::optional<ShapeConflict> failure = find_failing_node(model_); failure && could_run_) refuse(*failure);
}

StepFunction local_edit(std::function<void(const Arguments&, StepContext&, EditCheck&)> edit) {
  return [edit = std::move(edit)](const Arguments& arguments, StepContext& context) {
    context.editor().set_local(true);
    EditCheck check(context);
    edit(arguments, context, check);
    check.finish();
  };
}

StepFunction checked_edit(StepFunction edit) {
  return [edit = std::move(edit)](const Arguments& arguments, StepContext& context) {
    EditCheck check(context);
    check.will_change_anything();
    edit(arguments, context);
    check.finish();
  };
}

StepFunction checked_resize(StepFunction resize) {
  return [resize = std::move(resize)](const Arguments& arguments, StepContext& context) {
    Model& model = context.model();
    resize(arguments, context);
    if (infer_shapes(model)) return;  // the runner reports that, as for every step
    if (const std::optional<ShapeConflict> failure = find_failing_node(model)) refuse(*failure);
    if (!hides_sizes_in_formulas(model)) return;
    Model folded = model.clone();
    rewrite(folded, folding_rules());
    if (const std::optional<ShapeConflict> conflict = infer_shapes(folded)) refuse(*conflict);
    if (const std::optional<ShapeConflict> failure = find_failing_node(folded)) refuse(*failure);
  };
}

}  // namespace onnxcut
