#include "declarations.h"

#include <algorithm>

#include "cut/cut.h"
#include "cut/end_types.h"
#include "edit/interface/input_shapes.h"
#include "edits.h"

namespace onnxcut::python {
namespace {

using Change = std::function<void(Type&)>;

Graph& main_graph(const GraphHandle& self) {
  if (self.get().owner()) throw InputError("a subgraph's inputs and outputs are fixed by its node");
  self.document().edited();
  return self.get();
}

/// A name that an input's dimension has means that dimension. Any other name becomes a new symbol of this `origin`.
std::optional<Shape> to_shape(const Model& model, const std::optional<Sizes>& sizes, Origin origin) {
  if (!sizes) return std::nullopt;
  std::map<std::string, Dim> named;
  for (const std::string& name : input_symbol_names(model)) named.emplace(name, input_symbol(model, name));
  Shape shape;
  for (const std::optional<Size>& given : *sizes) {
    const Size size = given.value_or("?");
    const auto* number = std::get_if<int64_t>(&size);
    const std::string word = number || std::get<1>(size) == "?" ? "" : std::get<1>(size);
    const Dim fresh = number && *number >= 0 ? Dim(*number) : Dim(Symbol{origin, word});
    shape.push_back(word.empty() ? fresh : named.emplace(word, fresh).first->second);
  }
  return shape;
}

void retype_input(Document& document, Value& input, const Change& change) {
  Type type = input.declared;
  change(type);
  if (input.initializer() && !may_fit(type, Type::of(*input.initializer())))
    throw InputError("the default value of ", quote(input.name), " would not fit; Value.set_numpy changes both");
  document.will_rewire();
  if (type.shape && changes_fixed_size(input.declared, *type.shape)) forget_declared_sizes(document.model());
  input.declared = std::move(type);
  document.retyped(input);
}

void declare_result(Document& document, Value& result, const Change& change) {
  document.will_rewire();
  // What the user has said before must not pass for a proof.
  const Type declared = std::exchange(result.declared, {});
  const bool was_trusted = std::exchange(result.trust_declared_type, false);
  document.edited(result.producer());
  const auto restore = [&] {
    result.declared = declared;
    result.trust_declared_type = was_trusted;
    document.edited(result.producer());
  };
  Type proven;
  try {
    proven = document.type_of(result);
  } catch (const InputError&) {  // a cycle
    restore();
    throw;
  }
  restore();

  Type claim;
  change(claim);
  if (!may_fit(proven, claim)) {
    fill_in(claim, proven);
    throw InputError(describe(*result.producer()), " gives ", printable(to_string(proven)), ", not ",
                     printable(to_string(claim)), "; change what it reads, or add a Cast or a Reshape");
  }
  if (!was_trusted) result.declared.shape.reset();
  change(result.declared);
  result.trust_declared_type = !proven.is_known() || !proven.shape || !is_standard(result.producer()->op());
}

void declare(const ValueHandle& self, const Change& change) {
  Value& value = self.get();
  if (value.producer()) {
    declare_result(self.document(), value, change);
  } else if (!value.is_input()) {
    throw InputError("tensor ", quote(value.name), " is a weight; Value.set_numpy changes its type and shape");
  } else if (value.graph().owner() || !value.declared.other.empty()) {
    throw InputError("the type of ", quote(value.name),
                     " cannot be set: it is an input of a subgraph, or not a tensor");
  } else {
    retype_input(self.document(), value, change);
  }
  for (const Use use : value.uses()) {
    if (use.node->op() == Op::Return) change(use.node->graph().port(use.index).declared);
  }
}

/// The result's type as far as it is known, with only such sizes as an input can declare.
Type type_as_input(Document& document, const Value& result) {
  Type type = document.type_of(result);
  fill_in(type, result.declared);
  if (!type.is_known()) throw InputError("the type of ", quote(result.name), " is not known; set its dtype first");
  if (!type.shape) return type;
  for (Dim& size : *type.shape) {
    const bool is_input_size = size.symbol() && size.symbol()->origin == Origin::Input && !size.symbol()->name.empty();
    if (!size.is_constant())
      size = is_input_size ? input_symbol(document.model(), size.symbol()->name) : Dim(Symbol{Origin::Input});
  }
  return type;
}

/// The value's first port among the outputs of its graph, or else a new port.
Port port_of(const Value& value) {
  size_t first = SIZE_MAX;
  for (const Use use : value.uses()) {
    if (use.node->op() == Op::Return && &use.node->graph() == &value.graph())
      first = std::min<size_t>(first, use.index);
  }
  return first == SIZE_MAX ? Port{value.name} : value.graph().ports()[first];
}

void append_port(const GraphHandle& graph, Value* value, Port port) {
  graph.get().add_output(value, std::move(port));
  graph.document().edited(value->uses().back().node);
}

}  // namespace

void set_dtype(const ValueHandle& self, nb::handle dtype) {
  declare(self, [parsed = to_dtype(dtype)](Type& type) { type.dtype = parsed; });
}

void set_shape(const ValueHandle& self, const std::optional<Sizes>& sizes) {
  const Origin origin = self.get().is_input() ? Origin::Input : Origin::Unknown;
  declare(self, [shape = to_shape(self.document().model(), sizes, origin)](Type& type) { type.shape = shape; });
}

ValueHandle add_input(const GraphHandle& self, const std::string& name, nb::handle dtype,
                      const std::optional<Sizes>& sizes) {
  const DType parsed = to_dtype(dtype);
  Value* input = main_graph(self).add_input(name, {parsed, to_shape(self.document().model(), sizes, Origin::Input)});
  self.document().retyped(*input);
  return self.to(input);
}

void set_inputs(const GraphHandle& self, const std::vector<ValueHandle>& inputs) {
  Graph& graph = main_graph(self);
  Document& document = self.document();
  Values wanted;
  std::map<Value*, Type> results;
  for (const ValueHandle& input : inputs) {
    Value* value = readable(input, graph);
    if (std::ranges::count(wanted, value) > 0) throw InputError("tensor ", quote(value->name), " is listed twice");
    if (value->producer()) results[value] = type_as_input(document, *value);
    wanted.push_back(value);
  }
  document.will_rewire();
  for (Value*& value : wanted) {
    if (!value->producer()) continue;
    Value* input = graph.add_input(name_of(*value), results.at(value));
    value->replace_uses_with(input);
    value->name.clear();
    document.redirect_handles(*std::exchange(value, input), *input);
  }
  document.set_inputs(wanted);
}

void append_output(const GraphHandle& self, const ValueHandle& output) {
  Graph& graph = main_graph(self);
  Value* value = readable(output, graph);
  append_port(self, value, port_of(*value));
}

void set_outputs(const GraphHandle& self, const std::vector<ValueHandle>& outputs) {
  Graph& graph = main_graph(self);
  std::vector<std::pair<Value*, Port>> wanted;
  for (const ValueHandle& output : outputs) {
    Value* value = readable(output, graph);
    wanted.emplace_back(value, port_of(*value));
  }
  graph.clear_outputs();
  for (auto& [value, port] : wanted) append_port(self, value, std::move(port));
}

}  // namespace onnxcut::python
