#include "edit/graft/graft.h"

#include <algorithm>
#include <utility>

#include "analysis/walks.h"
#include "base/messages.h"
#include "cut/cut.h"
#include "ir/clone.h"
#include "opset/opset.h"

namespace onnxcut {
namespace {

void reconcile_opsets(Model& host, Model& guest) {
  if (host.opset() != 0 && guest.opset() != 0 && host.opset() != guest.opset()) {
    Model& older = host.opset() < guest.opset() ? host : guest;
    convert_opset(older, std::max(host.opset(), guest.opset()));
  }
  for (const auto& [domain, version] : guest.opsets) {
    if (host.opset(domain) == 0) host.set_opset(domain, version);
    const auto is_in_domain = [&domain](const Node* node) { return node->operator_id().domain == domain; };
    if (host.opset(domain) == version || std::ranges::none_of(guest.graph().all_nodes(), is_in_domain)) continue;
    if (std::ranges::any_of(host.graph().all_nodes(), is_in_domain)) {
      throw RequestError("the two models use versions ", host.opset(domain), " and ", version, " of the domain ",
                         quote(domain), ", which onnxcut cannot convert");
    }
    host.set_opset(domain, version);
  }
}

/// The values that a graph and its subgraphs define.
Values values_in(Graph& main) {
  Values values;
  for (const Graph* graph : main.all_graphs()) std::ranges::copy(defined_values(*graph), std::back_inserter(values));
  return values;
}

}  // namespace

Graft::Graft(Model& host, Model guest, std::string prefix, NameIndex* index)
    : host_(host), guest_(std::move(guest)), prefix_(std::move(prefix)), index_(index) {
  reconcile_opsets(host_, guest_);
  // Before IR 4 a constant is listed as an input; saving sees to that, so a fragment need not raise the version.
  constexpr int64_t fragment_version = 4;
  if (guest_.ir_version > fragment_version) host_.ir_version = std::max(host_.ir_version, guest_.ir_version);
  host_.source_files.insert(host_.source_files.end(), guest_.source_files.begin(), guest_.source_files.end());
  for (const auto& entry : guest_.metadata) {
    if (std::ranges::count(host_.metadata, entry.first, &std::pair<std::string, std::string>::first) == 0)
      host_.metadata.push_back(entry);
  }
  import_functions();
  if (index_) return;
  for (const Value* value : values_in(host_.graph())) names_.insert(value->name);
  for (const Node* node : host_.graph().all_nodes()) names_.insert(node->name);
  for (const Port& port : host_.graph().ports()) names_.insert(port.name);
}

void Graft::import_functions() {
  std::vector<Node*> callers = guest_.graph().all_nodes();
  for (const Function& function : guest_.functions)
    std::ranges::copy(function.body->all_nodes(), std::back_inserter(callers));
  const auto has = [](const Model& model, const OperatorId& id) {
    return std::ranges::count(model.functions, id, &Function::id) > 0;
  };
  for (Function& function : guest_.functions) {
    if (!has(host_, function.id)) continue;
    OperatorId id = function.id;
    while (has(host_, id) || has(guest_, id)) id.type = cat(function.id.type, '_', ++suffixes_[function.id.type]);
    for (Node* caller : callers) {
      if (caller->op() == Op::Other && caller->operator_id() == function.id) caller->set_op(id);
    }
    function.id = id;
  }
  for (Function function : guest_.functions) {
    Graph& body = host_.new_graph();
    Cloner().clone_graph(*function.body, body);
    function.body = &body;
    host_.functions.push_back(std::move(function));
    constexpr int64_t first_with_functions = 8;
    host_.ir_version = std::max(host_.ir_version, first_with_functions);
  }
}

Values Graft::parameters() const {
  Values parameters;
  std::ranges::copy_if(guest().inputs(), std::back_inserter(parameters), is_fed);
  return parameters;
}

std::string Graft::claim_name(const std::string& wanted) {
  if (wanted.empty()) return wanted;
  std::string name = prefix_ + wanted;
  while ((index_ && index_->contains(name)) || !names_.insert(name).second) {
    size_t& suffix = suffixes_[wanted];
    if (index_) suffix = std::max(suffix, index_->taken_suffixes(prefix_ + wanted));
    name = cat(prefix_, wanted, '_', ++suffix);
  }
  return name;
}

Values Graft::copy(Graph& target, const Values& arguments, const Attributes& attributes) {
  const Values formal = parameters();
  if (formal.size() != arguments.size()) {
    throw InputError("the new nodes take ", count_of(formal.size(), "input"), ", but get ", arguments.size());
  }
  Cloner cloner;
  for (size_t i = 0; i < formal.size(); ++i) {
    if (!may_fit(arguments[i]->facts.type, formal[i]->declared)) {
      throw RequestError(quote(formal[i]->name), " takes ", printable(to_string(formal[i]->declared)), ", but ",
                         quote(arguments[i]->name), " is ", printable(to_string(arguments[i]->facts.type)));
    }
    cloner.bind(formal[i], arguments[i]);
  }
  const Function no_defaults;
  Node& call = guest_.new_graph().add_node(Op::Identity, {}, attributes);
  cloner.bind_attributes(call, no_defaults);
  const Values results = cloner.clone_body(guest(), target);

  const ValueSet given(formal.begin(), formal.end());
  for (Value* original : values_in(guest_.graph())) {
    if (given.contains(original)) continue;
    Value* copy = cloner.copy_of(original);
    copy->name = claim_name(copy->name);
    copies_.insert(copy);
    if (!copy->producer()) continue;
    copy->facts = {};
    if (is_standard(copy->producer()->op())) copy->declared = {};
    if (copy->index() == 0) copy->producer()->name = claim_name(copy->producer()->name);
  }
  return results;
}

void Graft::redirect(Value* old, Value* fresh, const std::vector<Use>& consumers) {
  if (old == fresh) return;
  for (const Use& use : consumers) use.node->set_input(use.index, fresh);
  if (!copies_.erase(fresh) || old->is_input()) return;
  if (!fresh->declared.is_known() && fresh->producer() && !is_standard(fresh->producer()->op()))
    fresh->declared = old->facts.type;
  fresh->name = std::exchange(old->name, old->uses().empty() ? "" : claim_name(old->name + "_before"));
}

}  // namespace onnxcut
