#pragma once

#include <map>

#include "convert.h"

/// The edits that Python may make. Each is checked first, since the C++ graph trusts its callers. graph.cpp binds
/// them, and has their docstrings.
namespace onnxcut::python {

using Operands = std::vector<std::optional<ValueHandle>>;
using Size = std::variant<int64_t, std::string>;

/// An output goes by the name of its port, whatever its own label is.
std::string name_of(const Value& value);
void rename(const ValueHandle& self, const std::string& name);
void set_weights(const ValueHandle& self, nb::handle array);
void replace_uses(const ValueHandle& self, const ValueHandle& other);

void set_input(const NodeHandle& self, size_t index, const std::optional<ValueHandle>& value);
void set_attribute(const NodeHandle& self, const std::string& name, nb::handle value);
void remove(const NodeHandle& self);

NodeHandle add_node(const GraphHandle& self, const std::string& op_type, const Operands& inputs,
                    const std::map<std::string, nb::object>& attributes,
                    const std::variant<uint16_t, std::vector<std::string>>& outputs, const std::string& name,
                    const std::string& domain);
ValueHandle add_input(const GraphHandle& self, const std::string& name, const std::string& dtype,
                      const std::vector<Size>& sizes);
void set_outputs(const GraphHandle& self, const std::vector<ValueHandle>& outputs);
void remove_dead_code(const GraphHandle& self);

}  // namespace onnxcut::python
