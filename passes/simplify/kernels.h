#pragma once

#include "onnxcut/ir/graph.h"

/// What rules may rely on in the kernels of a runtime.
namespace onnxcut {

/// Whether the result is the same bits wherever in a tensor an element lies. Runtimes compute Exp and the like in one
/// way for whole vectors and in another for the elements left over.
bool rounds_alike_everywhere(const Node& node);

/// Whether all operators that move data take this type. The 8-bit floats and 4-bit integers came to them one by one,
/// and Flatten took floats only before opset 9.
bool supports_all_data_movement(DType dtype, int64_t opset);

/// Whether the value comes from a layer through a few element-wise operators at most. Runtimes fuse such a chain,
/// unless something else stands in it or reads from it.
bool follows_a_layer(const Value* value, int steps = 4);

}  // namespace onnxcut
