#pragma once

#include "convert.h"

/// The edits of what a model declares: its inputs and outputs, and the types of tensors. See edits.h.
namespace onnxcut::python {

using Size = std::variant<int64_t, std::string>;
using Sizes = std::vector<std::optional<Size>>;

void set_dtype(const ValueHandle& self, nb::handle dtype);
void set_shape(const ValueHandle& self, const std::optional<Sizes>& sizes);

ValueHandle add_input(const GraphHandle& self, const std::string& name, nb::handle dtype,
                      const std::optional<Sizes>& sizes);
void set_inputs(const GraphHandle& self, const std::vector<ValueHandle>& inputs);
void append_output(const GraphHandle& self, const ValueHandle& output);
void set_outputs(const GraphHandle& self, const std::vector<ValueHandle>& outputs);

}  // namespace onnxcut::python
