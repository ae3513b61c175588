#pragma once

#include "onnxcut/base/text.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "static/padder.h"

/// The static form of each operator. A function gives one Padded for each output, or throws Unsupported.
namespace onnxcut {

using Lowered = std::vector<Padded>;
using Lowering = Lowered (*)(Padder& padder, const Node& node);

/// Null for an operator that cannot take padded inputs.
Lowering lowering_of(const Node& node);

/// The answer, or else throws Unsupported, which says that `what` is not known before the run.
template <class T>
T needed(std::optional<T> answer, std::string_view what) {
  if (!answer) throw Unsupported(cat(what, " is known only at run time"));
  return std::move(*answer);
}

/// An element of a list of sizes, as far as inference knows it.
Dim size_at(const Value& sizes, int64_t index);
/// The least integer that is not below `high`, or `unbounded`.
int64_t bound_of(double high);
/// One element of a list, as an int64 scalar.
Value* element_of(Builder& build, Value* list, int64_t index);
/// The nodes downstream of this one, including those after the subgraph that it lies in.
std::unordered_set<const Node*> nodes_after(const Node& first);
/// Whether an NMS or a TopK lies downstream of the node.
bool is_sorted_later(const Node& node);
/// `first`, then the static forms of the node's further operands, which must not have rows.
Values operands_after(Padder& padder, const Node& node, Values first);
/// The value before any reshaping.
const Value* unreshaped(const Value* value);
/// The indices, with those in the padding moved into [-size, size), so that a Gather cannot fail on them.
Value* harmless_indices(Padder& padder, const Padded& indices, int64_t size);
/// The divisor with 1 for each integer 0: ONNX Runtime fails on a division by zero, even in the padding.
Value* harmless_divisor(Padder& padder, Value* divisor);
/// Translates the original's indices along `axis` into slots of `data`, which may be packed for that.
Value* slots_in(Padder& padder, Padded& data, int64_t axis, const Padded& indices);
/// The first `depth` axes as one.
Padded flatten_front(Padder& padder, const Padded& x, int64_t depth);
/// Turns indices whose last axis holds coordinates into slots of `data`'s first axes, flattened, with that axis gone.
/// The first `batch_rank` axes of both have one layout, and need no coordinate.
Value* flat_slots_in(Padder& padder, Padded& data, const Padded& indices, int64_t batch_rank = 0);
/// Whether row i of a ScatterND's indices writes only row i, as in x[:, 0::2] = ..., so that padding stays padding.
bool stays_in_its_row(Padder& padder, const Padded& data, const Padded& indices);
/// The axes after a Squeeze that names none.
Axes squeezed_axes(const Node& squeeze, Axes axes);
/// An upper bound on the leading rows along this axis that the value's consumers read.
int64_t rows_needed(const Value* value, int64_t axis);

// arithmetic.cpp
Lowered lower_elementwise(Padder& padder, const Node& node);
Lowered lower_reduction(Padder& padder, const Node& node);
Lowered lower_arg_extreme(Padder& padder, const Node& node);
Lowered lower_along_axis(Padder& padder, const Node& node);
// layers.cpp
Lowered lower_layer(Padder& padder, const Node& node);
Lowered lower_dynamic_quantization(Padder& padder, const Node& node);
Lowered lower_resize(Padder& padder, const Node& node);
Lowered lower_sampler(Padder& padder, const Node& node);
// products.cpp
Lowered lower_matrix_product(Padder& padder, const Node& node);
Lowered lower_einsum(Padder& padder, const Node& node);
// reshape.cpp
Lowered lower_reshape(Padder& padder, const Node& node);
Lowered lower_transpose(Padder& padder, const Node& node);
// pieces.cpp
Lowered lower_concat(Padder& padder, const Node& node);
Lowered lower_split(Padder& padder, const Node& node);
Lowered lower_slice(Padder& padder, const Node& node);
Lowered lower_pad(Padder& padder, const Node& node);
// sizes.cpp
Lowered lower_shape(Padder& padder, const Node& node);
Lowered lower_constant_of_shape(Padder& padder, const Node& node);
Lowered lower_expand(Padder& padder, const Node& node);
Lowered lower_tile(Padder& padder, const Node& node);
Lowered lower_range(Padder& padder, const Node& node);
Lowered lower_one_hot(Padder& padder, const Node& node);
// gather.cpp
Lowered lower_gather(Padder& padder, const Node& node);
Lowered lower_gather_nd(Padder& padder, const Node& node);
Lowered lower_gather_elements(Padder& padder, const Node& node);
// scatter.cpp
Lowered lower_scatter_nd(Padder& padder, const Node& node);
Lowered lower_scatter_elements(Padder& padder, const Node& node);
// select.cpp
Lowered lower_non_zero(Padder& padder, const Node& node);
Lowered lower_compress(Padder& padder, const Node& node);
Lowered lower_top_k(Padder& padder, const Node& node);
Lowered lower_unique(Padder& padder, const Node& node);
// nms.cpp
Lowered lower_nms(Padder& padder, const Node& node);
// branch.cpp
Lowered lower_if(Padder& padder, const Node& node);
// ../loop/loop.cpp
Lowered lower_loop(Padder& padder, const Node& node);

}  // namespace onnxcut
