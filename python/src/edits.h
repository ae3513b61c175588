#pragma once

#include <map>

#include "convert.h"

/// The edits that Python may make. Each is checked first, since the C++ graph trusts its callers. graph.cpp binds
/// them, and has their docstrings.
namespace onnxcut::python {

/// Each is a Value, None, or what NumPy makes an array of.
using Operands = std::vector<nb::object>;
/// A count; or for each a name, or the tensor whose place it takes.
using Results = std::variant<uint16_t, std::vector<std::variant<std::string, ValueHandle>>>;

/// The value, if nodes of `graph` may read it.
Value* readable(const ValueHandle& handle, const Graph& graph);

/// An output goes by the name of its port, whatever its own label is.
std::string name_of(const Value& value);
void rename(const ValueHandle& self, const std::string& name);
void set_weights(const ValueHandle& self, nb::handle array);
void replace_uses(const ValueHandle& self, const ValueHandle& other);

void set_operator(const NodeHandle& self, const std::string& domain, const std::string& op_type);
void set_input(const NodeHandle& self, int64_t index, const nb::object& value);
void set_operands(const NodeHandle& self, const Operands& inputs);
ValueHandle add_output(const NodeHandle& self, const std::string& name);
void set_attribute(const NodeHandle& self, const std::string& name, nb::handle value);
void remove(const NodeHandle& self);

NodeHandle add_node(const GraphHandle& self, const std::string& op_type, const Operands& inputs,
                    const std::map<std::string, nb::object>& attributes, const Results& outputs,
                    const std::string& name, const std::string& domain);
void remove_dead_code(const GraphHandle& self);

}  // namespace onnxcut::python
