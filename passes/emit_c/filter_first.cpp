#include "emit_c/filter_first.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/walks.h"
#include "emit_c/operators/operators.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/operators.h"

namespace onnxcut::emit {
namespace {

using enum Op;

/// Between 0 and 1. `range_of` would allow for the runtimes' approximations, which the C does not use.
bool is_probability(Value* x) {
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

bool keeps_order(Op op) { return op == Sigmoid || op == dequantize_chip_output(); }

/// The axis of a reshaped tensor's source that has the same elements as `axis`.
std::optional<int64_t> source_axis(const Node& reshape, int64_t axis) {
  const Ints source = sizes_of(reshape.input(0)), reshaped = sizes_of(reshape.output());
  const int64_t outer = element_count({reshaped.begin(), reshaped.begin() + axis});
  int64_t before = 1;
  for (int64_t candidate = 0; candidate < std::ssize(source); before *= source[candidate++]) {
    if (before == outer && source[candidate] == reshaped[axis]) return candidate;
  }
  return std::nullopt;
}

/// Elements `start` up to `end` along `axis` of `source`.
struct Span {
  Value* source;
  int64_t axis, start, end;
};

std::optional<Span> span_of(const Value& x) {
  const Node* node = x.producer();
  if (!node || !node->is({Slice, Split})) return std::nullopt;
  if (node->op() == Split) {
    const Ints parts = constants(split_sizes_of(*node).value()).value();
    const int64_t start = std::accumulate(parts.begin(), parts.begin() + static_cast<ptrdiff_t>(x.index()), int64_t{0});
    return Span{node->input(0), axis_of(*node).value(), start, start + parts[x.index()]};
  }
  const std::vector<SliceRange> ranges = slice_ranges_of(*node).value();
  if (ranges.size() != 1 || ranges[0].step != 1) return std::nullopt;
  const int64_t start = ranges[0].start.constant().value();
  return Span{node->input(0), ranges[0].axis, start, start + size_of(&x, ranges[0].axis)};
}

class FilterFirst {
 public:
  explicit FilterFirst(Model& model) : build_(model) {}

  void visit(Node& node) {
    visits_left_ = 256;
    for (Value* result : results_of(node)) {
      const std::optional<Span> span = span_of(*result);
      if (span && count_of(result) > 0) result->replace_uses_with(sliced(*span));
    }
    if (node.op() == ArgMax) compare_logits(node);
    if (node.op() == ReduceMax) take_maximum_first(node);
    if (node.is({Greater, GreaterOrEqual})) threshold_first(node, 0, 1);
    if (node.is({Less, LessOrEqual})) threshold_first(node, 1, 0);
    if (node.is({tail::operators().bounded_nms, tail::operators().combined_nms})) threshold_first(node, 1, 4);
  }

 private:
  using AlongAxis = std::function<Value*(Value* x, int64_t axis)>;

  /// Null once a walk has been long enough: where tensors are shared, it could grow exponentially.
  const Node* producer_of(const Value* x) { return visits_left_-- > 0 ? x->producer() : nullptr; }

  /// Applies a slice or a maximum along `axis` to the operands of a node that it commutes with; else gives null.
  Value* on_operands(const Node& node, int64_t axis, const AlongAxis& apply) {
    Values inputs = node.inputs();
    if (is_reshaping(node.op())) {
      const std::optional<int64_t> own = source_axis(node, axis);
      if (!own) return nullptr;
      Value* inner = apply(inputs[0], *own);
      Ints sizes = sizes_of(node.output());
      sizes[axis] = size_of(inner, *own);
      return build_.reshape(inner, sizes);
    }
    if (node.op() == Transpose) {
      inputs[0] = apply(inputs[0], permutation_of(node).value()[axis]);
    } else if (keeps_order(node.op())) {
      inputs[0] = apply(inputs[0], axis);
    } else if (node.op() == Concat && axis_of(node) != axis) {
      std::erase_if(inputs, [](const Value* input) { return count_of(input) == 0; });
      for (Value*& input : inputs) input = apply(input, axis);
    } else {
      return nullptr;
    }
    return build_.copy(node, inputs).output();
  }

  /// The slice, taken as near to the part's inputs as it can be. That parts the boxes from the scores where an export
  /// has packed them into one tensor.
  Value* sliced(const Span& span) {
    const auto& [x, axis, start, end] = span;
    const Node* node = end - start < size_of(x, axis) ? producer_of(x) : nullptr;
    if (node && node->op() == Concat && axis_of(*node) == axis) {
      Values pieces;
      int64_t offset = 0;
      for (Value* input : node->inputs()) {
        const int64_t first = std::max<int64_t>(start - offset, 0), last = std::min(end - offset, size_of(input, axis));
        if (first < last) pieces.push_back(sliced({input, axis, first, last}));
        offset += size_of(input, axis);
      }
      return build_.concat(pieces, axis);
    }
    const auto apply = [&](Value* operand, int64_t along) { return sliced({operand, along, span.start, span.end}); };
    Value* moved = node ? on_operands(*node, axis, apply) : nullptr;
    return moved ? moved : build_.narrow(x, axis, start, end);
  }

  /// Likewise the maximum, whose axis stays with size 1.
  Value* maximum(Value* x, int64_t axis) {
    const Node* node = producer_of(x);
    const auto apply = [this](Value* operand, int64_t along) { return maximum(operand, along); };
    if (Value* moved = node ? on_operands(*node, axis, apply) : nullptr) return moved;
    // A class's probability times the box's objectness.
    const bool is_product = node && node->op() == Mul && std::ranges::all_of(node->inputs(), is_probability);
    for (size_t side = 0; is_product && side < 2; ++side) {
      Value *varying = node->input(side), *factor = node->input(1 - side);
      if (varying->sizes() == x->sizes() && factor->rank() == x->rank() && size_of(factor, axis) == 1)
        return build_.op(Mul, {maximum(varying, axis), factor});
    }
    Value* largest = build_.reduce(ReduceMax, x, {axis}, true);
    largest->name = "largest_logit";
    return largest;
  }

  /// The same view of what `replace` gives for the tensors behind it; null where it gives null for one of them.
  Value* through_views(Value* x, const std::function<Value*(Value*)>& replace) {
    const Node* node = producer_of(x);
    if (!node || !(is_reshaping(node->op()) || node->is({Concat, Gather, GatherElements, Slice, Split, Transpose})))
      return replace(x);
    Values inputs = node->inputs();
    for (size_t i = 0; i < (node->op() == Concat ? inputs.size() : 1); ++i) {
      inputs[i] = through_views(inputs[i], replace);
      if (!inputs[i]) return nullptr;
    }
    return build_.copy(*node, inputs).output(x->index());
  }

  /// A bool tensor that costs no Sigmoid, and is true wherever a score is at least `bound`; null where none is found.
  Value* may_reach(Value* scores, double bound) {
    // Wider than any error of expf, and than float16's rounding of the logit.
    constexpr double margin = 1.0 / 64;
    if (!(bound > 1e-4)) return nullptr;
    return through_views(scores, [&](Value* x) -> Value* {
      const Node* node = producer_of(x);
      if (!node) return nullptr;
      const double lower = std::min(bound, 1.0) * (1 - margin);
      if (node->op() == Sigmoid) return build_.with(Greater, node->input(0), std::log(lower / (1 - lower)) - margin);
      if (node->op() == Sqrt) return may_reach(node->input(0), lower * lower);
      if (node->op() != Mul || !std::ranges::all_of(node->inputs(), is_probability)) return nullptr;
      Value* both = nullptr;
      for (Value* factor : node->inputs()) {
        if (Value* test = may_reach(factor, bound)) both = both ? build_.op(And, {both, test}) : test;
      }
      return both ? build_.expand(both, sizes_of(x)) : nullptr;
    });
  }

  void compare_logits(Node& arg_max) {
    if (arg_max.input(0)->dtype() == DType::Float16 || arg_max.get_int("select_last_index") != 0) return;
    const auto logit_of = [](Value* score) {
      return score->producer_if(Sigmoid) ? score->producer()->input(0) : nullptr;
    };
    if (Value* logits = through_views(arg_max.input(0), logit_of)) {
      arg_max.set_input(0, logits);
      arg_max.set_attribute({std::string(of_sigmoid), int64_t{1}});
    }
  }

  void take_maximum_first(const Node& reduction) {
    Value* x = reduction.input(0);
    const Ints axes = axes_of(reduction).value();
    const auto is_beyond = [](const Node& node) { return !moves_data(node) && !node.is({Concat, Mul}); };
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
    node.set_input(scores_input, build_.op(Where, {test, scores, build_.scalar(scores->dtype(), -infinity)}));
    node.input(scores_input)->name = "passing_score";
  }

  Builder build_;
  int visits_left_ = 0;
};

}  // namespace

void filter_first(Model& model) {
  FilterFirst filter(model);
  for (Node* node : model.graph().nodes()) filter.visit(*node);
}

}  // namespace onnxcut::emit
