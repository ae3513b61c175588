// Squeeze without axes, which drops the rows' axis too where there is exactly one row.
#include <algorithm>
#include <unordered_set>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// Whether the result is the same with or without the input's leading axes of size 1, or the node fails without them.
bool absorbs_leading_axes(const Use& use) {
  const Node& node = *use.node;
  if (node.op() == Op::Return) return !node.graph().owner();
  if (node.op() != Op::Reshape) return node.is({Op::NonMaxSuppression, Op::Size});
  const auto target = known_ints(node.input(1));
  return target && std::ranges::count(*target, 0) == 0;
}

// Whether leading axes of size 1 in the input only add such axes to the result.
bool passes_leading_axes_on(const Use& use) {
  const Node& node = *use.node;
  if (node.op() == Op::Gather) return use.index == 1 && node.get_int("axis") == 0;
  if (node.op() == Op::Unsqueeze) {
    const Ints axes = known_ints(node.input(1)).value_or(node.get_ints("axes"));
    return !axes.empty() && axes == iota(std::ssize(axes));
  }
  return node.op() == Op::Identity || is_elementwise(node.op());
}

bool fails_on_a_scalar(const Use& use) {
  const Node& node = *use.node;
  if (node.is({Op::Concat, Op::GatherElements, Op::GatherND, Op::MatMul})) return true;
  return use.index == 0 && node.is({Op::Gather, Op::Slice, Op::Split, Op::TopK});
}

// `is_list` says that a single row leaves a scalar.
const Node* first_to_notice_rank(const Value* squeezed, bool is_list) {
  std::vector<std::pair<const Value*, bool>> pending = {{squeezed, is_list}};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const auto [value, is_scalar] = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses()) {
      if (absorbs_leading_axes(use) || (is_scalar && fails_on_a_scalar(use))) continue;
      if (!passes_leading_axes_on(use)) return use.node;
      const bool keeps_rank = is_unary_elementwise(use.node->op()) || use.node->op() == Op::Identity;
      if (seen.insert(use.node).second) pending.emplace_back(use.node->output(), is_scalar && keeps_rank);
    }
  }
  return nullptr;
}

}  // namespace

// With exactly one row, Squeeze drops the row axis. We keep it, and refuse if a consumer depends on that.
Axes squeezed_axes(const Node& squeeze, Axes axes) {
  std::erase(axes, Axis{1});
  if (squeeze.input(1) || squeeze.attribute("axes") || axes.empty() || !is_static({axes.begin() + 1, axes.end()})) {
    throw Unsupported("the rank of its result depends on the data");
  }
  if (const Node* consumer = first_to_notice_rank(squeeze.output(), axes.size() == 1)) {
    throw Unsupported(cat("it drops an axis where there is exactly one row, which may change the result of ",
                          describe(consumer->op() == Op::Return ? *consumer->graph().owner() : *consumer)));
  }
  return axes;
}

}  // namespace onnxcut
