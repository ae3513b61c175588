#include "emit_c/filter_first.h"

#include <algorithm>
#include <cmath>

#include "analysis/walks.h"
#include "emit_c/operators/operators.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/hoister.h"
#include "tail/operators.h"

namespace onnxcut::emit {
namespace {

/// Between 0 and 1. `range_of` would allow for the runtimes' approximations, which the C does not use.
bool is_probability(Value* x) {
  using enum Op;
  const auto keeps_range = [](const Node& node) {
    return node.is({Concat, Mul, Sqrt}) || (moves_data(node) && node.op() != Cast && node.op() != Pad);
  };
  const auto operands = [&](const Node& node) {
    return !keeps_range(node) ? Values{} : node.is({Concat, Mul}) ? node.inputs() : Values{node.input(0)};
  };
  return std::ranges::all_of(upstream({x}, operands), [&](const Value* value) {
    return value->producer() && (keeps_range(*value->producer()) || value->producer()->is({Sigmoid, Softmax}));
  });
}

bool keeps_order(Op op) { return op == Op::Sigmoid || op == dequantize_chip_output(); }

class FilterFirst {
 public:
  explicit FilterFirst(Model& model) : build_(model) {}

  void visit(Node& node) {
    hoister_.restart();
    for (Value* result : results_of(node)) {
      const auto span = Hoister::span_of(*result);
      if (span && count_of(result) > 0) result->replace_uses_with(hoister_.sliced(*span));
    }
    if (node.op() == Op::ArgMax) compare_logits(node);
    if (node.op() == Op::ReduceMax) take_maximum_first(node);
    if (node.is({Op::Greater, Op::GreaterOrEqual})) threshold_first(node, 0, 1);
    if (node.is({Op::Less, Op::LessOrEqual})) threshold_first(node, 1, 0);
    if (node.is({tail::operators().bounded_nms, tail::operators().combined_nms})) threshold_first(node, 1, 4);
  }

 private:
  /// The maximum, taken as near to the part's inputs as it can be. Its axis stays with size 1.
  Value* maximum(Value* x, int64_t axis) {
    const Node* node = hoister_.producer_of(x);
    const auto apply = [this](Value* operand, int64_t along) { return maximum(operand, along); };
    if (Value* moved = node ? hoister_.on_operands(*node, axis, apply) : nullptr) return moved;
    // A class's probability times the box's objectness.
    const bool is_product = node && node->op() == Op::Mul && std::ranges::all_of(node->inputs(), is_probability);
    for (size_t side = 0; is_product && side < 2; ++side) {
      Value *varying = node->input(side), *factor = node->input(1 - side);
      if (varying->sizes() == x->sizes() && factor->rank() == x->rank() && size_of(factor, axis) == 1)
        return build_.op(Op::Mul, {maximum(varying, axis), factor});
    }
    Value* largest = build_.reduce(Op::ReduceMax, x, {axis}, true);
    largest->name = "largest_logit";
    return largest;
  }

  /// A bool tensor that costs no Sigmoid, and is true wherever a score is at least `bound`; null where none is found.
  Value* may_reach(Value* scores, double bound) {
    // Wider than any error of expf, and than float16's rounding of the logit.
    constexpr double margin = 1.0 / 64;
    if (!(bound > 1e-4)) return nullptr;
    return hoister_.through_views(scores, [&](Value* x) -> Value* {
      const Node* node = hoister_.producer_of(x);
      if (!node) return nullptr;
      const double lower = std::min(bound, 1.0) * (1 - margin);
      if (node->op() == Op::Sigmoid)
        return build_.with(Op::Greater, node->input(0), std::log(lower / (1 - lower)) - margin);
      if (node->op() == Op::Sqrt) return may_reach(node->input(0), lower * lower);
      if (node->op() != Op::Mul || !std::ranges::all_of(node->inputs(), is_probability)) return nullptr;
      Value* both = nullptr;
      for (Value* factor : node->inputs()) {
        if (Value* test = may_reach(factor, bound)) both = both ? build_.op(Op::And, {both, test}) : test;
      }
      return both ? build_.expand(both, sizes_of(x)) : nullptr;
    });
  }

  void compare_logits(Node& arg_max) {
    if (arg_max.input(0)->dtype() == DType::Float16 || arg_max.get_int("select_last_index") != 0) return;
    if (Value* logits = hoister_.logits_of(arg_max.input(0))) {
      arg_max.set_input(0, logits);
      arg_max.set_attribute({std::string(of_sigmoid), int64_t{1}});
    }
  }

  void take_maximum_first(const Node& reduction) {
    Value* x = reduction.input(0);
    const Ints axes = axes_of(reduction).value();
    const auto is_beyond = [](const Node& node) { return !moves_data(node) && !node.is({Op::Concat, Op::Mul}); };
    const auto is_activated = [](const Value* value) {
      return value->producer() && keeps_order(value->producer()->op());
    };
    if (axes.size() != 1 || count_of(x) == 0 || std::ranges::none_of(upstream_of({x}, is_beyond), is_activated)) return;
    reduction.output()->replace_uses_with(build_.reshape(maximum(x, axes[0]), sizes_of(reduction.output())));
  }

  /// Replaces the scores by -inf where a cheap test shows that they are below the threshold.
  void threshold_first(Node& node, size_t scores_input, size_t threshold_input) {
    Value *scores = node.input(scores_input), *threshold = node.input(threshold_input);
    const std::optional<double> bound = threshold ? uniform_value(threshold) : std::nullopt;
    Value* test = bound ? may_reach(scores, *bound) : nullptr;
    if (!test) return;
    node.set_input(scores_input, build_.op(Op::Where, {test, scores, build_.scalar(scores->dtype(), -infinity)}));
    node.input(scores_input)->name = "passing_score";
  }

  Builder build_;
  Hoister hoister_{build_, keeps_order};
};

}  // namespace

void filter_first(Model& model) {
  FilterFirst filter(model);
  for (Node* node : model.graph().nodes()) filter.visit(*node);
}

}  // namespace onnxcut::emit
