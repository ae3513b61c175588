#pragma once

#include "onnxcut/rewrite/builder.h"

namespace onnxcut {

/// `wanted`, or with a suffix where an input or output has that name.
std::string free_port_name(const Graph& graph, const std::string& wanted);

/// Makes the output `overflow`, bool [1], true wherever `flag` is, and returns its name. It is added unless an earlier
/// call has done so, in this run or another; a model's own output of that name is left alone.
std::string flag_overflow(Builder& build, Value* flag);

}  // namespace onnxcut
