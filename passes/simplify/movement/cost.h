#pragma once

#include <unordered_set>

#include "onnxcut/ir/graph.h"

/// What rules that replace many nodes at once need to tell whether it pays.
namespace onnxcut::movement {

/// What is left without a reader once some nodes are replaced.
struct Savings {
  std::unordered_set<const Node*> nodes;  ///< The replaced ones included.
  double work = 0;                        ///< Theirs; see `likely_work`.
  int64_t constant_bytes = 0;
};
/// `kept` are the values that the replacement reads.
Savings savings_of(const std::vector<Node*>& replaced, const Values& kept);

/// The number of elements, with a guess for each symbolic size.
double likely_size(const Shape& dims);
/// The time that a runtime takes for a node, in elements of a plain copy. Short stretches take longer for each.
double likely_work(const Node& node);
/// Of copying stretches of a tensor's last axes, from `axis` on, that are `length` long on that axis.
double work_of_copying(const Shape& result, int64_t axis, const Dim& length);
double work_of_broadcasting(const Shape& result, const std::vector<Shape>& operands);

/// Whether the result is the same bits wherever in a tensor an element lies. Runtimes compute Exp and the like in one
/// way for whole vectors and in another for the elements left over.
bool rounds_alike_everywhere(const Node& node);

/// Whether all operators that move data take this type. The 8-bit floats and 4-bit integers came to them one by one,
/// and Flatten took floats only before opset 9.
bool every_operator_moves(DType dtype, int64_t opset);

/// Whether every reader is a node that `accepts`.
bool all_readers(const Value* value, const std::function<bool(const Node&)>& accepts);

}  // namespace onnxcut::movement
