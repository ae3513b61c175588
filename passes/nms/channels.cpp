#include "nms/channels.h"

#include <algorithm>

#include "analysis/look_through.h"
#include "analysis/operators.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/reshaped_axis.h"

namespace onnxcut::nms {
namespace {

struct Channel {
  Value* tensor;
  int64_t axis, index;
};

std::optional<int64_t> length_of(const Value* tensor, int64_t axis) {
  return tensor->rank() > axis ? tensor->shape()->at(axis).constant() : std::nullopt;
}

std::optional<Channel> before_reshape(const Node& node, const Channel& channel) {
  const std::optional<int64_t> axis = axis_before_reshape(node, channel.axis);
  return axis ? std::optional(Channel{node.input(0), *axis, channel.index}) : std::nullopt;
}

std::optional<Channel> before_concat(const Values& parts, int64_t joined_axis, Channel channel) {
  const bool joins_channels = normalize_axis(joined_axis, channel.tensor->rank()) == channel.axis;
  for (Value* part : parts) {
    const std::optional<int64_t> length = part ? length_of(part, channel.axis) : std::nullopt;
    if (!length) break;
    if (!joins_channels || channel.index < *length) return Channel{part, channel.axis, channel.index};
    channel.index -= *length;
  }
  return std::nullopt;
}

std::optional<Channel> before_slice(const Node& node, Channel channel) {
  const auto ranges = slice_ranges_of(node);
  if (!ranges) return std::nullopt;
  for (const SliceRange& range : *ranges) {
    if (range.axis != channel.axis) continue;
    const std::optional<int64_t> start = range.start.constant();
    if (!start) return std::nullopt;
    channel.index = *start + channel.index * range.step;
  }
  return Channel{node.input(0), channel.axis, channel.index};
}

std::optional<Channel> before_split(const Node& node, Channel channel) {
  const std::optional<Shape> sizes = split_sizes_of(node);
  const std::optional<Ints> lengths = sizes ? constants(*sizes) : std::nullopt;
  if (!lengths) return std::nullopt;
  for (size_t part = 0; axis_of(node) == channel.axis && part < channel.tensor->index(); ++part)
    channel.index += lengths->at(part);
  return Channel{node.input(0), channel.axis, channel.index};
}

/// Picking rows leaves the channels as they are.
std::optional<Channel> before_gather(const Node& node, Channel channel) {
  const std::optional<int64_t> axis = normalize_axis(node.get_int("axis"), node.input(0)->rank());
  if (!axis || !channel.tensor->rank()) return std::nullopt;
  const int64_t gained = *channel.tensor->rank() - *node.input(0)->rank();
  if (channel.axis < *axis) return Channel{node.input(0), channel.axis, channel.index};
  if (channel.axis <= *axis + gained) return std::nullopt;
  return Channel{node.input(0), channel.axis - gained, channel.index};
}

/// The same numbers, one node earlier; nothing where that node computes them.
std::optional<Channel> step_back(const Channel& channel) {
  const Node* node = channel.tensor->producer();
  if (!node || !node->input(0)) return std::nullopt;
  if (node->op() == Op::Identity || hands_on(*node, Through::Conversions))
    return Channel{node->input(0), channel.axis, channel.index};
  if (is_reshaping(node->op())) return before_reshape(*node, channel);
  if (node->op() == Op::Slice) return before_slice(*node, channel);
  if (node->is({Op::Gather, Op::GatherElements})) return before_gather(*node, channel);
  if (node->op() == Op::Split) return before_split(*node, channel);
  if (node->op() == Op::Concat) return before_concat(node->inputs(), node->get_int("axis"), channel);
  if (computes(*node, {Op::Concat})) {
    // QLinearConcat's inputs are the result's scale and zero point, then each part with its own two.
    Values parts;
    for (size_t i = 2; i < node->inputs().size(); i += 3) parts.push_back(node->input(i));
    return before_concat(parts, node->get_int("axis"), channel);
  }
  const std::optional<Ints> order = node->op() == Op::Transpose ? permutation_of(*node) : std::nullopt;
  if (!order || channel.axis >= std::ssize(*order)) return std::nullopt;
  return Channel{node->input(0), (*order)[channel.axis], channel.index};
}

Channel source_of(Channel channel) {
  while (const std::optional<Channel> earlier = step_back(channel)) channel = *earlier;
  return channel;
}

/// Without the constants, and without the scales that dynamic quantization computes.
Values computed_operands(const Regions& regions, const Node& node) {
  Values operands = operands_of(node);
  std::erase_if(operands, [&regions](const Value* x) { return !regions.is_data(x) || long_axes(x) == 0; });
  return operands;
}

/// Nothing for a constant factor or a bias.
std::optional<Term> term_of(const Regions& regions, const Node& node) {
  if (regions.is_layer(node)) return Term::Layer;
  const Values operands = computed_operands(regions, node);
  if (operands.empty() || operands[0]->sizes() != node.output()->sizes()) return Term::Other;
  const Op op = underlying_op(node);
  if (operands.size() > 1) {
    const bool is_same =
        look_through(operands[0], Through::Conversions) == look_through(operands[1], Through::Conversions);
    if (op == Op::Mul && is_same) return Term::Square;
    if (op == Op::Add) return Term::Sum;
    return op == Op::Sub ? Term::Difference : Term::Other;
  }
  if (op == Op::Add || op == Op::Sub) return regions.decodes(node) ? std::optional(Term::Grid) : std::nullopt;
  if (op == Op::Mul || (op == Op::Div && operands[0] == node.input(0))) return std::nullopt;
  if (op == Op::Pow && scalar_value(look_through(node.input(1), Through::Casts)) == 2) return Term::Square;
  if (op == Op::Exp) return Term::Exp;
  return op == Op::Sigmoid ? Term::Sigmoid : Term::Other;
}

}  // namespace

Value* source_of_channel(Value* tensor, int64_t axis, int64_t channel) {
  return source_of({tensor, axis, channel}).tensor;
}

bool rotates_boxes(const Regions& regions, Value* boxes) {
  return std::ranges::any_of(regions.back_to_layers({boxes}),
                             [](const Value* value) { return value->producer_if(Op::Sin) != nullptr; });
}

bool adds_grid(const Regions& regions, Value* boxes) {
  return std::ranges::any_of(regions.back_to_layers({boxes}), [&regions](const Value* value) {
    return value->producer() && regions.decodes(*value->producer());
  });
}

bool Formula::starts_with(std::initializer_list<Term> first) const {
  return std::ranges::mismatch(first, terms).in1 == first.end();
}

Formula formula_of_channel(const Regions& regions, Value* tensor, int64_t axis, int64_t channel) {
  Formula formula;
  for (Channel place = source_of({tensor, axis, channel});; place = source_of(place)) {
    formula.origin = place.tensor;
    const Node* node = place.tensor->producer();
    const std::optional<Term> term = node && node->output() ? term_of(regions, *node) : Term::Other;
    if (term) formula.terms.push_back(*term);
    if (term >= Term::Sum) return formula;
    place.tensor = computed_operands(regions, *node).front();
  }
}

bool is_probability(const Value* value) {
  return value->producer() && computes(*value->producer(), {Op::Sigmoid, Op::Softmax});
}

}  // namespace onnxcut::nms
