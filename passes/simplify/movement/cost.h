#pragma once

#include <unordered_set>

#include "onnxcut/ir/graph.h"

/// The cost model of the rules that replace many nodes at once.
namespace onnxcut::movement {

/// What is left without a consumer once some nodes are replaced.
struct Savings {
  std::unordered_set<const Node*> nodes;  ///< The replaced ones included.
  double work = 0;                        ///< Of those nodes; see `likely_work`.
  int64_t constant_bytes = 0;
};
/// `kept` are the values that the replacement reads.
Savings savings_of(const std::vector<Node*>& replaced, const Values& kept);

/// The number of elements, with a guess for each symbolic size.
double likely_size(const Shape& dims);
/// The time that a runtime takes for a node, in elements of a plain copy. Short contiguous runs cost more.
double likely_work(const Node& node);
/// Of copying stretches of a tensor's last axes, from `axis` on, that are `length` long on that axis.
double work_of_copying(const Shape& result, int64_t axis, const Dim& length);
/// Of an element-wise operator on operands of these shapes.
double work_of_broadcasting(const Shape& result, const std::vector<Shape>& operands);

}  // namespace onnxcut::movement
