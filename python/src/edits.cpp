#include "edits.h"

#include <algorithm>

#include "bindings.h"
#include "cut/end_types.h"
#include "io/validate.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut::python {
namespace {

using Operand = std::variant<std::optional<ValueHandle>, Tensor>;

/// The type that the operator wants at `index`, as far as its signature and the other operands tell.
DType dtype_at(const Signature* signature, size_t index, const Operands& operands) {
  if (!signature || signature->inputs.empty()) return DType::Undefined;
  const Signature::Operand& wanted = signature->input(index);
  if (wanted.dtypes.size() == 1) return wanted.dtypes.front();
  for (size_t i = 0; i < operands.size() && !wanted.type_variable.empty(); ++i) {
    if (signature->input(i).type_variable != wanted.type_variable || !nb::isinstance<ValueHandle>(operands[i]))
      continue;
    const auto other = nb::cast<ValueHandle>(operands[i]);
    return other.document().type_of(other.get()).dtype;
  }
  return DType::Undefined;
}

/// This runs Python code, and so other threads, which must not see half an edit.
std::vector<Operand> convert(const Signature* signature, const Operands& operands) {
  std::vector<Operand> converted;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].is_none() || nb::isinstance<ValueHandle>(operands[i])) {
      converted.emplace_back(operands[i].is_none() ? std::nullopt : std::optional(nb::cast<ValueHandle>(operands[i])));
    } else {
      converted.emplace_back(to_operand(operands[i], dtype_at(signature, i, operands)));
    }
  }
  return converted;
}

/// Arrays become initializers, once all else has been checked.
Values place(const std::vector<Operand>& operands, Graph& graph) {
  Values values;
  for (const Operand& operand : operands) {
    const auto* handle = std::get_if<0>(&operand);
    values.push_back(handle && *handle ? readable(**handle, graph) : nullptr);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&operands[i])) values[i] = graph.add_initializer(*tensor);
  }
  return values;
}

OperatorId operator_named(const std::string& domain, const std::string& op_type) {
  if (op_type.empty()) throw InputError("an operator's type cannot be empty");
  return {domain == "ai.onnx" ? "" : domain, op_type};
}

void assign_operator(Model& model, Node& node, const OperatorId& id) {
  if (!id.domain.empty() && model.opset(id.domain) == 0) model.set_opset(id.domain, 1);
  const Op op = find_operator(id.domain, id.type);
  const int64_t opset = model.opset(id.domain);
  const bool is_function = std::ranges::count(model.functions, id, &Function::id) > 0;
  if (op != Op::Other && io::is_known_at(op, opset) && !is_function) {
    node.set_op(op);
  } else {
    node.set_op(id);
  }
}

/// Nothing is derived after a custom operator, so it is taken to give what was there before.
void keep_type(Document& document, const Value& old, Value& result) {
  Type type = document.type_of(old);
  fill_in(type, old.declared);
  result.declared = std::move(type);
  result.trust_declared_type = old.trust_declared_type;
}

bool fits(const Tensor& tensor, const Type& type) {
  const auto allows = [](const Dim& dim, int64_t size) { return dim.constant().value_or(size) == size; };
  return tensor.dtype() == type.dtype && (!type.shape || std::ranges::equal(*type.shape, tensor.shape(), allows));
}

}  // namespace

Value* readable(const ValueHandle& handle, const Graph& graph) {
  Value& value = handle.get();
  if (!value.graph().encloses(graph))
    throw InputError("tensor ", quote(value.name), " is of another model or subgraph");
  return &value;
}

std::string name_of(const Value& value) {
  if (!value.is_output() || value.is_input()) return value.name;
  const Graph& graph = value.graph();
  const auto place = std::ranges::find(graph.outputs(), &value);
  return place == graph.outputs().end() ? value.name : graph.ports()[place - graph.outputs().begin()].name;
}

void rename(const ValueHandle& self, const std::string& name) {
  Value& value = self.get();
  const std::string old = name_of(value);
  for (const Use use : value.uses()) {
    if (use.node->op() != Op::Return) continue;
    Port& port = use.node->graph().port(use.index);
    if (port.name == old) port.name = name;
  }
  value.name = name;
  self.document().edited();
}

void set_weights(const ValueHandle& self, nb::handle array) {
  Tensor tensor = to_tensor(array);
  Value& value = self.get();
  self.document().will_rewire();
  if (value.initializer()) {
    if (value.is_input() && !fits(tensor, value.declared)) {
      value.declared = Type::of(tensor);
      value.facts = {value.declared};
    }
    value.set_initializer(std::move(tensor));
  } else if (Node* constant = value.producer_if(Op::Constant)) {
    for (const Attribute& old : Attributes(constant->attributes())) {
      if (old.name.starts_with("value_") || old.name == "sparse_value") constant->erase_attribute(old.name);
    }
    constant->set_attribute({"value", std::move(tensor)});
  } else {
    throw InputError("tensor ", quote(value.name), " is not a weight");
  }
  self.document().edited(value.producer());
  for (const Use use : value.uses()) self.document().edited(use.node);
}

void replace_uses(const ValueHandle& self, const ValueHandle& other) {
  std::vector<Use> uses = self.get().uses();
  std::erase_if(uses, [&other](const Use& use) { return use.node == other.get().producer(); });
  for (const Use use : uses) readable(other, use.node->graph());
  self.document().will_rewire();
  for (const Use use : uses) {
    use.node->set_input(use.index, &other.get());
    self.document().edited(use.node);
  }
}

void set_operator(const NodeHandle& self, const std::string& domain, const std::string& op_type) {
  const OperatorId id = operator_named(domain, op_type);
  Node& node = self.get();
  self.document().will_rewire();
  for (Value* result : node.outputs()) {
    if (result) keep_type(self.document(), *result, *result);
  }
  assign_operator(self.document().model(), node, id);
  self.document().edited(&node);
}

void set_input(const NodeHandle& self, int64_t index, const nb::object& value) {
  constexpr int64_t most_omitted = 8;
  Operands operands;
  for (Value* input : self.get().inputs()) operands.push_back(nb::cast(self.to_optional(input)));
  const int64_t count = std::ssize(operands);
  if (index < -count || index > count + most_omitted) throw nb::index_error("the node has no such input");
  if (index >= count) operands.resize(index + 1, nb::none());
  operands[index < 0 ? index + count : index] = value;
  set_operands(self, operands);
}

void set_operands(const NodeHandle& self, const Operands& inputs) {
  const std::vector<Operand> operands = convert(signature_of(self.document().model(), self.get()), inputs);
  Node& node = self.get();
  self.document().will_rewire();
  node.set_inputs(place(operands, node.graph()));
  self.document().edited(&node);
}

ValueHandle add_output(const NodeHandle& self, const std::string& name) {
  Value* output = self.get().add_output();
  output->name = name;
  self.document().edited(&self.get());
  return self.to(output);
}

void set_attribute(const NodeHandle& self, const std::string& name, nb::handle value) {
  const Signature* signature = signature_of(self.document().model(), self.get());
  const std::optional<Attribute> attribute =
      value.is_none() ? std::nullopt : std::optional(to_attribute(signature, name, value));
  Node& node = self.get();
  if (node.find<Graph*>(name) || node.find<std::vector<Graph*>>(name)) {
    throw InputError("attribute ", quote(name), " is a subgraph; edit its nodes instead");
  }
  self.document().will_rewire();
  attribute ? node.set_attribute(*attribute) : node.erase_attribute(name);
  self.document().edited(&node);
}

void remove(const NodeHandle& self) {
  Node& node = self.get();
  if (node.is_used()) throw InputError(describe(node), " is still read; see Value.replace_uses");
  for (Graph* subgraph : node.subgraphs()) subgraph->all_nodes();  // throws on a cycle, before anything is removed
  node.graph().remove(node);
  self.document().edited();
}

NodeHandle add_node(const GraphHandle& self, const std::string& op_type, const Operands& inputs,
                    const std::map<std::string, nb::object>& attributes, const Results& outputs,
                    const std::string& name, const std::string& domain) {
  Document& document = self.document();
  const OperatorId id = operator_named(domain, op_type);
  const Signature* signature = signature_of(id, document.model().opset(id.domain));
  Attributes converted;
  for (const auto& [key, value] : attributes) {
    if (!value.is_none()) converted.push_back(to_attribute(signature, key, value));
  }
  const std::vector<Operand> operands = convert(signature, inputs);
  const auto* count = std::get_if<uint16_t>(&outputs);
  const auto results = count ? std::variant_alternative_t<1, Results>(*count) : std::get<1>(outputs);
  Graph& graph = self.get();
  Values replaced;
  for (const auto& result : results) {
    const auto* handle = std::get_if<ValueHandle>(&result);
    Value* old = replaced.emplace_back(handle ? readable(*handle, graph) : nullptr);
    if (!old) continue;
    if (&old->graph() != &graph || old->is_input() || std::ranges::count(replaced, old) > 1)
      throw InputError("the node cannot give ", quote(old->name),
                       ": it is an input, of another graph, or listed twice");
    document.will_rewire();
    document.type_of(*old);  // throws on a cycle, before anything is added
  }

  Node& node = graph.add_node(Op::Other, place(operands, graph), std::move(converted), results.size());
  assign_operator(document.model(), node, id);
  node.name = name;
  for (size_t i = 0; i < results.size(); ++i) {
    if (replaced[i]) keep_type(document, *replaced[i], *node.output(i));
    node.output(i)->name = replaced[i] ? std::exchange(replaced[i]->name, {}) : std::get<std::string>(results[i]);
  }
  document.edited(&node);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!replaced[i]) continue;
    replace_uses(self.to(replaced[i]), self.to(node.output(i)));
    document.redirect_handles(*replaced[i], *node.output(i));
  }
  return self.to(&node);
}

void remove_dead_code(const GraphHandle& self) {
  self.get().all_nodes();  // throws on a cycle, before anything is removed
  self.get().remove_dead_code();
  const Values listed = self.document().listed_inputs(self.get());
  if (listed != self.get().inputs()) self.document().set_inputs(listed);
  self.document().edited();
}

}  // namespace onnxcut::python
