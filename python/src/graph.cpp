// The classes Graph, Node and Value.
#include <algorithm>

#include "analysis/neighbours.h"
#include "analysis/walks.h"
#include "bindings.h"
#include "declarations.h"
#include "edits.h"
#include "ir/print.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut::python {
namespace {

nb::object to_operands(const NodeHandle& node, const Values& values) {
  nb::list operands;
  for (Value* value : values) operands.append(node.to_optional(value));
  return operands;
}

/// A list whose changes are assigned to the property `name` of `owner`.
template <class Owner, class Items>
nb::object live_list(const Owner& owner, const char* name, const Items& items) {
  const ExitGuard guard;
  return helper("LiveList")(items, owner, name);
}

const Type& type_of(const ValueHandle& self) { return self.document().type_of(self.get()); }

nb::object dtype_of(const ValueHandle& self) {
  const ExitGuard guard;
  const DType dtype = type_of(self).dtype;
  return dtype == DType::Undefined ? nb::none() : helper("DType")(to_string(dtype));
}

nb::object shape_of(const ValueHandle& self) {
  const std::optional<Shape>& shape = type_of(self).shape;
  if (!shape) return nb::none();
  std::vector<Size> sizes;
  for (const Dim& dim : *shape) sizes.push_back(dim.is_constant() ? Size(dim.constant().value_or(0)) : to_string(dim));
  return live_list(self, "shape", sizes);
}

nb::object attributes_of(const NodeHandle& self) {
  const ExitGuard guard;
  nb::dict dict;
  for (const Attribute& one : Attributes(self.get().attributes()))
    dict[nb::cast(one.name)] = to_object(self, one.value);
  return helper("Attributes")(dict, self);
}

std::map<std::string, ValueHandle> tensors_of(const GraphHandle& self) {
  std::map<std::string, ValueHandle> tensors;
  for (Value* value : defined_values(self.get())) {
    if (std::string name = name_of(*value); !name.empty()) tensors.emplace(std::move(name), self.to(value));
  }
  return tensors;
}

std::string text_of(const GraphHandle& self) {
  self.document().infer();
  return to_text(self.get());
}

std::vector<NodeHandle> readers_of(const ValueHandle& self) { return self.to_each(consumer_nodes(self.get())); }

nb::object weights_of(const ValueHandle& self) {
  const Value& value = self.get();
  const Node* constant = value.producer_if(Op::Constant);
  std::optional<Tensor> tensor = constant ? tensor_of(*constant) : std::nullopt;
  if (value.initializer()) tensor = *value.initializer();
  return tensor ? to_array(*tensor) : nb::none();
}

template <class Part>
std::vector<Handle<Part>> find_all(const GraphHandle& self, nb::handle selector, Selects what,
                                   std::vector<Part*> (Selection::*find)(const Datum&) const) {
  const Datum datum = to_datum(selector);
  check_selector(datum, what);
  const Selection& all = self.document().selection(self.get());
  try {
    return self.to_each((all.*find)(datum));
  } catch (const InputError&) {  // nothing matches
    return {};
  }
}

template <class Part>
nb::class_<Handle<Part>> bind_handle(nb::module_& module, const char* name, const char* doc, const char* source) {
  const auto refuse = [name, source](Handle<Part>* /*self*/, const nb::args& /*args*/, const nb::kwargs& /*keywords*/) {
    throw nb::type_error(cat("a ", name, " is part of a model, and comes from ", source).c_str());
  };
  return nb::class_<Handle<Part>>(module, name, doc)
      .def("__init__", refuse, nb::sig("def __init__(self) -> None"))
      .def(
          "__eq__", [](const Handle<Part>& a, const Handle<Part>& b) { return a.address() == b.address(); },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const Handle<Part>& self) { return std::hash<const Part*>()(self.address()); });
}

void bind_value(nb::class_<ValueHandle>& value) {
  value.def("__repr__", [](const ValueHandle& self) { return cat("<Value ", quote(name_of(*self.address())), '>'); })
      .def_prop_rw(
          "name", [](const ValueHandle& self) { return name_of(self.get()); }, rename,
          "A label, which saving makes unique. An output of the same name is renamed with it.")
      .def_prop_rw("dtype", dtype_of, set_dtype, nb::for_getter(nb::sig("def dtype(self) -> str | None")),
                   nb::for_setter(nb::sig("def dtype(self, dtype: numpy.typing.DTypeLike | int, /) -> None")),
                   "The inferred element type, such as 'float32'. Set it for an input, or where none can be inferred.")
      .def_prop_rw("shape", shape_of, set_shape, nb::for_getter(nb::sig("def shape(self) -> list[int | str] | None")),
                   nb::for_setter("shape"_a.none()),
                   "The inferred shape, such as ['batch', 3, '?']; None where the rank is unknown. Set it like dtype.")
      .def_prop_ro(
          "producer", [](const ValueHandle& self) { return self.to_optional(self.get().producer()); },
          "None for an input or an initializer.")
      .def_prop_ro("readers", readers_of, "The nodes that read it, in subgraphs too.")
      .def("to_numpy", weights_of, nb::sig("def to_numpy(self) -> numpy.typing.NDArray[typing.Any] | None"),
           "A copy of a weight's contents; None for a tensor that is computed.")
      .def("set_numpy", set_weights, "array"_a, nb::sig("def set_numpy(self, array: numpy.typing.ArrayLike) -> None"),
           "Replaces a weight's contents, type and shape.")
      .def("replace_uses", replace_uses, "other"_a,
           "Makes its readers, but for the producer of `other`, read `other`. Outputs follow, and keep their names.");
}

void bind_node(nb::class_<NodeHandle>& node) {
  node.def("__repr__", [](const NodeHandle& self) { return cat('<', describe(*self.address()), '>'); })
      .def_prop_rw(
          "name", [](const NodeHandle& self) { return self.get().name; },
          [](const NodeHandle& self, const std::string& name) {
            self.get().name = name;
            self.document().edited();
          },
          "It may be empty.")
      .def_prop_rw(
          "op_type", [](const NodeHandle& self) { return std::string(self.get().op_type()); },
          [](const NodeHandle& self, const std::string& type) {
            set_operator(self, self.get().operator_id().domain, type);
          },
          "Such as 'Conv'. Setting it keeps the inputs, outputs and attributes.")
      .def_prop_rw(
          "domain", [](const NodeHandle& self) { return self.get().operator_id().domain; },
          [](const NodeHandle& self, const std::string& domain) {
            set_operator(self, domain, self.get().operator_id().type);
          },
          "Empty for ONNX's own, and for TensorRT's plugins.")
      .def_prop_ro(
          "graph", [](const NodeHandle& self) { return self.to(&self.get().graph()); }, "The graph that holds it.")
      .def_prop_rw(
          "inputs",
          [](const NodeHandle& self) { return live_list(self, "inputs", to_operands(self, self.get().inputs())); },
          set_operands, nb::for_getter(nb::sig("def inputs(self) -> list[Value | None]")),
          nb::for_setter(nb::sig(
              "def inputs(self, inputs: collections.abc.Sequence[Value | numpy.typing.ArrayLike | None], /) -> None")),
          "None stands for one that is omitted. Changing the list rewires the node.")
      .def_prop_ro(
          "outputs", [](const NodeHandle& self) { return nb::tuple(to_operands(self, self.get().outputs())); },
          nb::sig("def outputs(self) -> tuple[Value | None, ...]"), "None stands for one that is omitted.")
      .def_prop_ro(
          "output",
          [](const NodeHandle& self) {
            if (!self.get().output()) throw InputError(describe(self.get()), " omits its first output");
            return self.to(self.get().output());
          },
          "The first output.")
      .def("set_input", set_input, "index"_a, "value"_a.none(),
           nb::sig("def set_input(self, index: int, value: Value | numpy.typing.ArrayLike | None) -> None"),
           "Rewires one input, or adds one; None omits it.")
      .def("add_output", add_output, "name"_a = "", "Adds an output after the last.")
      .def_prop_ro(
          "attributes", attributes_of,
          nb::sig("def attributes(self) -> collections.abc.MutableMapping[str, typing.Any]"),
          "Numbers, text, arrays, graphs and lists of them; None for other kinds. Entries may be set and deleted.")
      .def("set_attribute", set_attribute, "name"_a, "value"_a.none(), "Adds or replaces one; None removes it.")
      .def("remove", remove, "Nothing may read its outputs any more.");
}

void bind_graph_methods(nb::class_<GraphHandle>& graph) {
  graph.def("__str__", text_of)
      .def_prop_ro("tensors", tensors_of, "A snapshot of those that it defines, by name.")
      .def_prop_ro(
          "nodes", [](const GraphHandle& self) { return self.to_each(self.get().nodes()); },
          "A snapshot, in topological order.")
      .def_prop_rw(
          "inputs",
          [](const GraphHandle& self) {
            return live_list(self, "inputs", self.to_each(self.document().listed_inputs(self.get())));
          },
          set_inputs, nb::for_getter(nb::sig("def inputs(self) -> list[Value]")),
          "Change or assign the list. A computed tensor becomes an input, and a weight an input with a default.")
      .def_prop_rw(
          "outputs",
          [](const GraphHandle& self) { return live_list(self, "outputs", self.to_each(self.get().outputs())); },
          set_outputs, nb::for_getter(nb::sig("def outputs(self) -> list[Value]")), "Change or assign the list.")
      .def_prop_ro(
          "initializers", [](const GraphHandle& self) { return self.to_each(self.get().initializers()); },
          "A snapshot.")
      .def(
          "node",
          [](const GraphHandle& self, nb::handle selector) {
            const Datum datum = to_datum(selector);
            return self.to(&self.document().selection(self.get()).node(datum));
          },
          "selector"_a, "The one node that a name, 're:PATTERN', 'op:TYPE' or a dict of conditions selects.")
      .def(
          "tensor",
          [](const GraphHandle& self, nb::handle selector) {
            const Datum datum = to_datum(selector);
            return self.to(self.document().selection(self.get()).tensor(datum));
          },
          "selector"_a, "The one tensor that a selector selects. A node stands for its outputs.")
      .def(
          "find_nodes",
          [](const GraphHandle& self, nb::handle selector) {
            return find_all(self, selector, Selects::Nodes, &Selection::nodes);
          },
          "selector"_a, "All nodes that a selector selects, in subgraphs too; perhaps none.")
      .def(
          "find_tensors",
          [](const GraphHandle& self, nb::handle selector) {
            return find_all(self, selector, Selects::Tensors, &Selection::tensors);
          },
          "selector"_a, "All tensors that a selector selects; perhaps none.")
      .def("add_node", add_node, "op_type"_a, "inputs"_a, "attributes"_a = nb::dict(), nb::kw_only(), "outputs"_a = 1,
           "name"_a = "", "domain"_a = "",
           nb::sig("def add_node(self, op_type: str, inputs: collections.abc.Sequence[Value | numpy.typing.ArrayLike | "
                   "None], "
                   "attributes: collections.abc.Mapping[str, object] = {}, *, outputs: int | "
                   "collections.abc.Sequence[str | Value] = 1, name: str = '', domain: str = '') -> Node"),
           "Its place follows from its edges. `outputs` is a count, their names, or the tensors that it now gives.")
      .def(
          "add_constant",
          [](const GraphHandle& self, nb::handle array, const std::string& name) {
            Tensor tensor = to_tensor(array);
            self.document().edited();
            return self.to(self.get().add_initializer(std::move(tensor), name));
          },
          "array"_a, "name"_a = "",
          nb::sig("def add_constant(self, array: numpy.typing.ArrayLike, name: str = '') -> Value"),
          "Adds an initializer.")
      .def("add_input", add_input, "name"_a, "dtype"_a, "shape"_a.none(),
           nb::sig("def add_input(self, name: str, dtype: numpy.typing.DTypeLike | int, shape: "
                   "collections.abc.Sequence[int | str | None] | None) -> Value"),
           "A word in the shape is a symbolic dimension, and None is one without a name.")
      .def("add_output", append_output, "value"_a, "Makes a tensor an output too, after the others.")
      .def("remove_dead_code", remove_dead_code, "Removes the nodes and initializers that no output needs.");
}

}  // namespace

void bind_graph(nb::module_& module) {
  auto value = bind_handle<Value>(module, "Value", "A tensor: an input, an initializer, or a node's output.",
                                  "Graph.add_input, add_constant or add_node");
  auto node = bind_handle<Node>(module, "Node", "An operator in a graph. Once removed, it raises RemovedError.",
                                "Graph.add_node");
  auto graph =
      bind_handle<Graph>(module, "Graph", "A model's main graph, or a subgraph of an If, Loop or Scan.", "Model.graph");
  bind_value(value);
  bind_node(node);
  bind_graph_methods(graph);
}

}  // namespace onnxcut::python
