#include "static/padder.h"

#include <algorithm>
#include <cmath>

#include "analysis/walks.h"
#include "ir/clone.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/infer/infer.h"
#include "static/lower/lower.h"
#include "static/obstacle.h"
#include "tail/annotations.h"

namespace onnxcut {
namespace {

// No image has as many candidates, and a tensor of as many rows could hardly be run.
constexpr int64_t largest_capacity = int64_t{1} << 28;

// The same node on the static forms of its inputs.
Lowered lower_unchanged(Padder& padder, const Node& node) {
  Cloner cloner;
  for (Value* input : operands_of(node)) cloner.bind(input, padder.padded(input).value);
  Node& copy = cloner.clone(node, padder.graph());
  infer_node(padder.model(), copy);
  Lowered results;
  for (Value* output : copy.outputs()) results.push_back(output ? Padder::whole(output) : Padded());
  return results;
}

bool may_fail_at_run_time(const Node& node) {
  return node.is({Op::Div, Op::Mod, Op::Gather, Op::GatherElements, Op::GatherND, Op::ScatterElements, Op::ScatterND,
                  Op::RoiAlign});
}

bool reads_rows(const Padder& padder, const Node& node) {
  return std::ranges::any_of(operands_of(node), [&](Value* input) {
    return padder.is_lowered(input) && !is_static(padder.padded(input).axes);
  });
}

}  // namespace

void blaming(const Node& node, const std::function<void()>& work) {
  try {
    work();
  } catch (const Unsupported& error) {
    throw NodeFailure(node, error.what());
  } catch (const DimOverflow&) {
    throw NodeFailure(node, "its size is too large, or its formula too complex, to find an upper bound");
  }
}

void Padder::lower(Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    report_progress("making shapes static", i, nodes.size());
    blaming(*nodes[i], [&] { lower(*nodes[i]); });
  }
}

void Padder::bind_constants(const Graph& subgraph) {
  for (Value* initializer : subgraph.initializers()) {
    if (initializer->constant()) bind(initializer, whole(constant(*initializer->constant())));
  }
}

void Padder::lower_speculatively(Node& node) {
  ++speculation_depth_;
  try {
    blaming(node, [&] { lower(node); });
  } catch (const NodeFailure&) {
    --speculation_depth_;  // A loop may try another way.
    throw;
  }
  --speculation_depth_;
}

void Padder::lower(Node& node) {
  const bool is_affected = is_speculating() || std::ranges::any_of(operands_of(node), [this](const Value* input) {
                             return is_lowered(input);
                           });
  // Lowering may have found the rank of an input that inference did not know.
  if (is_affected && node.op() != Op::If) infer_node(model(), node);
  const bool is_static_already = !obstacle_in(node);
  if (is_static_already && !is_affected) return;
  // An NMS counts as static only together with the Reshape after it, so it cannot be copied alone.
  const bool stays = is_static_already && node.op() != Op::NonMaxSuppression && !reads_rows(*this, node) &&
                     !(is_speculating() && may_fail_at_run_time(node));
  // Only a symbolic batch gives such a node shapes that no padded tensor can have.
  if (stays && !is_speculating() && node.subgraphs().empty() &&
      std::ranges::any_of(results_of(node), [](const Value* result) { return !result->sizes(); }))
    return batch_nodes.push_back(&node);
  const Lowering lowering = stays ? lower_unchanged : lowering_of(node);
  if (!lowering) {
    throw Unsupported(is_static_already || reads_rows(*this, node)
                          ? "it is not known how it treats rows that are only padding"
                          : obstacle_in(node).value_or(""));
  }
  const auto has_rank = [](const Value* output) { return output->shape() != nullptr; };
  if (node.subgraphs().empty() && node.op() != Op::Squeeze && !std::ranges::all_of(results_of(node), has_rank)) {
    throw Unsupported("the rank of its result is known only at run time");
  }
  const Lowered results = lowering(*this, node);
  for (Value* output : node.outputs()) {
    if (output && !output->uses().empty()) bind(output, results.at(output->index()));
  }
}

Padded Padder::padded(Value* original) const {
  if (!original) throw Unsupported("an input is missing");
  const auto found = padded_.find(original);
  if (found != padded_.end()) return found->second;
  if (!original->sizes())
    throw Unsupported(cat("the shape of its input ", quote(original->name), " cannot be derived"));
  return whole(original);
}

Value* Padder::operand(const Node& node, size_t index) {
  if (!node.input(index)) return nullptr;
  const Padded x = input(node, index);
  if (!is_static(x.axes)) throw Unsupported(cat("the length of its input ", index, " depends on the data"));
  return x.value;
}

void Padder::bind(Value* original, Padded result) {
  if (result.value && result.value->sizes() != result.sizes())
    throw Unsupported("the shape of its result cannot be derived");
  // An axis whose count is constant, as after a Concat with 100 - n zeros, becomes static by packing it.
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    const auto count = result.axes[axis].count().constant();
    if (count && result.axes[axis].rows) {
      const auto [layout, sources] = rows.packing(result.axes[axis], *count);
      result = taken(result, axis, sources, layout);
    }
  }
  if (result.value && result.value->name.empty() && result.value->producer()) {
    result.value->name = original->name;
    Node* producer = result.value->producer();
    if (producer->name.empty() && original->producer()) producer->name = original->producer()->name;
  }
  if (!original->shape()) {
    Shape& shape = original->facts.type.shape.emplace();
    std::ranges::transform(result.axes, std::back_inserter(shape), &Axis::count);
  }
  for (int64_t axis = 0; original->rank() == result.rank() && axis < result.rank(); ++axis) {
    Dim& size = (*original->facts.type.shape)[axis];
    if (size.symbol() && !rows.find(size)) counts_.emplace(size, result.axes[axis].count());
    // Inference holds for all iterations of a loop at once, so it knows fewer sizes than unrolling finds.
    if (original->producer_if(Op::Loop) && !result.axes[axis].rows) size = result.axes[axis].size;
  }
  padded_[original] = std::move(result);
}

void Padder::needs_all_rows(const Node& node, const Axis& axis) {
  for (Truncation& truncation : truncations)
    truncation.shows_in_first_rows |= axis.rows && truncation.later_nodes.contains(&node);
}

Value* Padder::neutralized(const Node& node, const Padded& x, const Ints& axes, double neutral) {
  for (const int64_t axis : axes) needs_all_rows(node, x.axes[axis]);
  Value* filled = filled_along(x, axes, neutral);
  Node* where = filled != x.value ? filled->producer_if(Op::Where) : nullptr;
  if (where && filled->dtype() == DType::Int64 && std::abs(neutral) > INT32_MAX)
    annotate(*where, tail::Annotation::RanksLast);
  return filled;
}

Dim Padder::resolve(const Dim& size) const {
  return size.substitute([this](const Dim& symbol) {
    const auto found = counts_.find(symbol);
    return found == counts_.end() ? symbol : found->second;
  });
}

bool Padder::is_resolved(const Dim& size) const {
  return std::ranges::all_of(size.symbols(), [this](const Dim& symbol) { return rows.find(symbol).has_value(); });
}

Axis Padder::counted_axis(const Dim& size, int64_t bound, const std::function<Value*()>& count) {
  const Dim resolved = resolve(size);
  const int64_t capacity = std::max<int64_t>(std::min(resolved.bounds().high, bound), 0);
  if (capacity > largest_capacity) throw Unsupported("nothing in the graph bounds the size of its result");
  const auto make_mask = [&] { return op(Op::Less, {range(capacity), count()}); };
  return is_resolved(resolved) ? rows.packed(resolved, capacity, nullptr, make_mask)
                               : rows.fresh(make_mask(), true, nullptr);
}

Axis Padder::axis_for(const Dim& size, Value* sizes, int64_t index) {
  if (const auto known = rows.find(resolve(size))) return *known;
  Value* list = padded(sizes).value;
  return counted_axis(size, bound_of(range_of(list).high),
                      [&] { return element_of(*this, reshape(list, {-1}), index); });
}

}  // namespace onnxcut
