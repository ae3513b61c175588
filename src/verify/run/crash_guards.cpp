#include "verify/run/crash_guards.h"

#include <algorithm>

#include "onnxcut/base/text.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/builder.h"

namespace onnxcut::verify {
namespace {

// The input passes through a Reshape to its own shape, which a Gather can fetch only where `count` is not zero.
void require_some(Builder& build, Node& node, size_t index, Value* count) {
  Value* x = node.input(index);
  Value* row = build.cast(build.op(Op::Not, {build.cast(count, DType::Bool)}), DType::Int64);
  Value* shape = build.gather(build.unsqueeze(build.op(Op::Shape, {x}), {0}), row);
  shape->producer()->name = cat("no rows or a zero divisor for ", node.op_type());  // for the error message
  node.set_input(index, build.op(Op::Reshape, {x, shape}));
}

// All axes but `spared` must be longer than 0.
void require_rows(Builder& build, Node& node, size_t index, int64_t spared) {
  Value* x = node.input(index);
  Ints axes = iota(x->rank().value_or(0));
  std::erase_if(axes, [&](int64_t axis) { return axis == spared || provably_lt(0, x->shape()->at(axis)); });
  if (axes.empty()) return;
  Value* sizes = build.cast(build.gather(build.op(Op::Shape, {x}), build.ints(axes)), DType::Float32);
  require_some(build, node, index, build.reduce(Op::ReduceMin, sizes, {0}, false));
}

void require_no_zero(Builder& build, Node& division) {
  Value* divisor = division.input(1);
  const auto fixed = known_ints(divisor);
  if (fixed && std::ranges::count(*fixed, 0) == 0) return;
  Value* list = build.reshape(build.cast(build.cast(divisor, DType::Bool), DType::Float32), {-1});
  Value* never_empty = build.concat({list, build.filled(DType::Float32, {1}, 1)}, 0);
  require_some(build, division, 1, build.reduce(Op::ReduceMin, never_empty, {0}, false));
}

}  // namespace

void add_crash_guards(Model& model) {
  Builder build(model);
  for (Node* node : model.graph().all_nodes()) {
    build.build_in(node->graph());
    if (node->op() == Op::TopK) require_rows(build, *node, 0, axis_of(*node, -1).value_or(-1));
    if (node->op() == Op::OneHot) require_rows(build, *node, 0, -1);
    for (size_t i = 0; node->op() == Op::Einsum && i < node->inputs().size(); ++i) require_rows(build, *node, i, -1);
    if (node->is({Op::Div, Op::Mod}) && is_integer(node->input(1)->dtype())) require_no_zero(build, *node);
  }
}

}  // namespace onnxcut::verify
