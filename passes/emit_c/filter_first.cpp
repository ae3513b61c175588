#include "emit_c/filter_first.h"

#include <algorithm>
#include <cmath>

#include "emit_c/operators/operators.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/operators.h"

namespace onnxcut::emit {
namespace {

using enum Op;

/// The same view of what `replace` gives for the tensors behind it; null where it gives null for one of them.
Value* through_views(Builder& build, Value* x, const std::function<Value*(Value*)>& replace) {
  const Node* node = x->producer();
  if (!node || !(is_reshaping(node->op()) || node->is({Concat, Gather, GatherElements, Slice, Split, Transpose})))
    return replace(x);
  Values inputs = node->inputs();
  for (size_t i = 0; i < (node->op() == Concat ? inputs.size() : 1); ++i) {
    inputs[i] = through_views(build, inputs[i], replace);
    if (!inputs[i]) return nullptr;
  }
  return build.copy(*node, inputs).output(x->index());
}

bool is_probability(const Value* x) { return range_of(x).low >= 0 && range_of(x).high <= 1; }

/// A bool tensor that costs no Sigmoid, and is true wherever x is at least `bound`; null where none is found.
Value* may_reach(Builder& build, Value* scores, double bound) {
  // Wider than any error of expf, and than float16's rounding of the logit.
  constexpr double margin = 1.0 / 64;
  if (!(bound > 1e-30)) return nullptr;
  return through_views(build, scores, [&](Value* x) -> Value* {
    const Node* node = x->producer();
    if (!node) return nullptr;
    const double lower = std::min(bound, 1.0) * (1 - margin);
    if (node->op() == Sigmoid) return build.with(Greater, node->input(0), std::log(lower / (1 - lower)) - margin);
    if (node->op() == Sqrt) return may_reach(build, node->input(0), lower * lower);
    if (node->op() != Mul || !std::ranges::all_of(node->inputs(), is_probability)) return nullptr;
    Value* both = nullptr;
    for (Value* factor : node->inputs()) {
      if (Value* test = may_reach(build, factor, bound)) both = both ? build.op(And, {both, test}) : test;
    }
    return both ? build.expand(both, sizes_of(x)) : nullptr;
  });
}

/// Elements `start` up to `end` along `axis`.
struct Span {
  int64_t axis, start, end;
};

/// The axis of a reshaped tensor's source that has the same elements as `axis`.
std::optional<int64_t> source_axis(const Ints& source, const Ints& reshaped, int64_t axis) {
  const int64_t outer = element_count({reshaped.begin(), reshaped.begin() + axis});
  int64_t before = 1;
  for (int64_t candidate = 0; candidate < std::ssize(source); before *= source[candidate++]) {
    if (before == outer && source[candidate] == reshaped[axis]) return candidate;
  }
  return std::nullopt;
}

/// The maximum over a span, whose axis stays with size 1. It is taken as near to the part's inputs as it can be.
Value* maximum(Builder& build, Value* x, const Span& span) {
  const Node* node = x->producer();
  const Op op = node ? node->op() : Other;
  const auto from_first_operand = [&](const Span& inner) {
    Values inputs = node->inputs();
    inputs[0] = maximum(build, inputs[0], inner);
    return build.copy(*node, inputs).output();
  };
  if (op == Sigmoid || op == dequantize_chip_output()) return from_first_operand(span);
  if (op == Transpose) return from_first_operand({permutation_of(*node).value()[span.axis], span.start, span.end});
  if (is_reshaping(op)) {
    Ints sizes = sizes_of(x);
    if (const auto axis = source_axis(sizes_of(node->input(0)), sizes, span.axis)) {
      sizes[span.axis] = 1;
      return build.reshape(maximum(build, node->input(0), {*axis, span.start, span.end}), sizes);
    }
  }
  if (op == Concat && axis_of(*node) != span.axis) {
    Values maxima;
    for (Value* input : node->inputs()) maxima.push_back(maximum(build, input, span));
    return build.concat(maxima, *axis_of(*node));
  }
  if (op == Concat) {
    int64_t offset = 0;
    for (Value* input : node->inputs()) {
      const int64_t size = size_of(input, span.axis);
      if (offset <= span.start && span.end <= offset + size)
        return maximum(build, input, {span.axis, span.start - offset, span.end - offset});
      offset += size;
    }
  }
  if (op == Split && axis_of(*node) == span.axis) {
    const Ints parts = constants(split_sizes_of(*node).value()).value();
    int64_t offset = 0;
    for (size_t i = 0; i < x->index(); ++i) offset += parts[i];
    return maximum(build, node->input(0), {span.axis, span.start + offset, span.end + offset});
  }
  const auto ranges = op == Slice ? slice_ranges_of(*node) : std::nullopt;
  if (ranges && ranges->size() == 1 && ranges->front().axis == span.axis && ranges->front().step == 1) {
    const int64_t offset = ranges->front().start.constant().value();
    return maximum(build, node->input(0), {span.axis, span.start + offset, span.end + offset});
  }
  // A class's probability times the box's objectness.
  for (size_t side = 0; op == Mul && side < 2 && std::ranges::all_of(node->inputs(), is_probability); ++side) {
    Value *varying = node->input(side), *factor = node->input(1 - side);
    if (varying->sizes() == x->sizes() && factor->rank() == x->rank() && size_of(factor, span.axis) == 1)
      return build.op(Mul, {maximum(build, varying, span), factor});
  }
  Value* largest = build.reduce(ReduceMax, build.narrow(x, span.axis, span.start, span.end), {span.axis}, true);
  largest->name = "largest_logit";
  return largest;
}

/// Whether a Sigmoid or a dequantization lies behind views and products, which is when moving a maximum gains.
bool is_activated(const Value* x) {
  const Node* node = x->producer();
  if (!node) return false;
  if (node->op() == Sigmoid || node->op() == dequantize_chip_output()) return true;
  if (node->is({Concat, Mul}))
    return std::ranges::any_of(node->inputs(),
                               [](const Value* input) { return !input->producer_if(Mul) && is_activated(input); });
  return (is_reshaping(node->op()) || node->is({Slice, Split, Transpose})) && is_activated(node->input(0));
}

void take_maximum_first(Builder& build, Node& node) {
  Value* x = node.input(0);
  if (!x->sizes() || count_of(x) == 0 || !is_activated(x)) return;
  if (node.op() == ArgMax) {
    Value* logits = through_views(
        build, x, [](Value* score) { return score->producer_if(Sigmoid) ? score->producer()->input(0) : nullptr; });
    if (!logits || x->dtype() == DType::Float16 || node.get_int("select_last_index") != 0) return;
    node.set_input(0, logits);
    node.set_attribute({std::string(of_sigmoid), int64_t{1}});
  } else if (const std::optional<Ints> axes = axes_of(node); axes && axes->size() == 1) {
    Value* largest = maximum(build, x, {axes->front(), 0, size_of(x, axes->front())});
    node.output()->replace_uses_with(build.reshape(largest, sizes_of(node.output())));
  }
}

/// Replaces the scores by -inf where a cheap test shows that they are below the threshold.
void threshold_first(Builder& build, Node& node, size_t scores_input, size_t threshold_input) {
  Value* scores = node.input(scores_input);
  const std::optional<double> threshold =
      node.input(threshold_input) ? uniform_value(node.input(threshold_input)) : std::nullopt;
  Value* test = threshold && scores->sizes() ? may_reach(build, scores, *threshold) : nullptr;
  if (!test) return;
  node.set_input(scores_input, build.op(Where, {test, scores, build.scalar(scores->dtype(), -infinity)}));
  node.input(scores_input)->name = "passing_score";
}

}  // namespace

void filter_first(Model& model) {
  Builder build(model);
  for (Node* node : model.graph().nodes()) {
    if (node->is({ArgMax, ReduceMax})) take_maximum_first(build, *node);
    if (node->is({Greater, GreaterOrEqual})) threshold_first(build, *node, 0, 1);
    if (node->is({Less, LessOrEqual})) threshold_first(build, *node, 1, 0);
    if (node->is({tail::operators().bounded_nms, tail::operators().combined_nms})) threshold_first(build, *node, 1, 4);
  }
}

}  // namespace onnxcut::emit
