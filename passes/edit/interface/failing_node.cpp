#include "edit/interface/failing_node.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/base/text.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

using Reason = std::optional<std::string>;

bool indexes_one_axis(const Node& node) {
  return node.is({Op::Gather, Op::GatherElements, Op::Scatter, Op::ScatterElements});
}
bool indexes_leading_axes(const Node& node) { return node.is({Op::GatherND, Op::ScatterND}); }

std::optional<int64_t> size_at(const Value* value, int64_t axis) {
  return value && axis >= 0 && value->rank() > axis ? value->shape()->at(axis).constant() : std::nullopt;
}

std::optional<int64_t> known_scalar(const Value* value) {
  const std::optional<Ints> numbers = known_ints(value);
  return numbers && numbers->size() == 1 ? std::optional(numbers->front()) : std::nullopt;
}

/// Some of the numbers that a tensor of indices holds on every run, among them the extremes. A long Range is never
/// folded.
Ints certain_indices(const Value* indices) {
  using enum Op;
  int64_t offset = 0;
  const std::optional<Ints> sizes = indices->sizes();
  if (!sizes || element_count(*sizes) == 0) return {};
  std::optional<Ints> numbers = known_ints(indices);
  for (const Node* node = indices->producer(); node && !numbers; node = node->input(0)->producer()) {
    if (node->op() == Range) {
      const auto start = known_scalar(node->input(0)), step = known_scalar(node->input(2)),
                 count = size_at(node->output(), 0);
      if (!start || !step || !count) return {};
      numbers = {*start, *start + (*count - 1) * *step};
    } else if (const auto term = node->op() == Add ? known_scalar(node->input(1)) : std::nullopt) {
      offset += *term;
    } else if (is_reshaping(node->op()) || node->is({Expand, Tile, Transpose}) ||
               (node->op() == Cast && bit_width(node->output()->dtype()) >= 32)) {
      numbers = known_ints(node->input(0));
    } else {
      return {};
    }
  }
  Ints found = numbers.value_or(Ints());
  for (int64_t& number : found) number += offset;
  return found;
}

Reason index_past_the_end(const Node& node) {
  const Value *data = node.input(0), *indices = node.input(1);
  const bool is_nd = indexes_leading_axes(node);
  const Ints numbers = is_nd ? known_ints(indices).value_or(Ints()) : certain_indices(indices);
  const int64_t first_axis = is_nd ? node.get_int("batch_dims") : axis_of(node).value_or(-1);
  const int64_t depth = is_nd ? size_at(indices, indices->rank().value_or(0) - 1).value_or(0) : 1;
  for (int64_t i = 0; depth > 0 && i < std::ssize(numbers); ++i) {
    const std::optional<int64_t> size = size_at(data, first_axis + i % depth);
    if (size && (numbers[i] >= *size || numbers[i] < -*size))
      return cat("the index ", numbers[i], " is outside axis ", first_axis + i % depth, " of ", *data->shape());
  }
  return std::nullopt;
}

Reason reflects_too_far(const Node& pad) {
  const std::optional<Padding> padding = padding_of(pad);
  for (int64_t axis = 0; padding && padding->mode == "reflect" && axis < std::ssize(padding->before); ++axis) {
    const std::optional<int64_t> size = size_at(pad.input(0), axis);
    if (size > 0 && provably_le(size.value_or(0), max(padding->before[axis], padding->after[axis])))
      return cat("axis ", axis, " of ", *pad.input(0)->shape(), " is too short to be reflected so far");
  }
  return std::nullopt;
}

Reason indivisible_by_block(const Node& node) {
  const int64_t block = node.get_int("blocksize");
  const int64_t multiple = node.op() == Op::SpaceToDepth ? block : block * block;
  for (const int64_t axis : node.op() == Op::SpaceToDepth ? Ints{2, 3} : Ints{1}) {
    if (multiple > 0 && size_at(node.input(0), axis).value_or(0) % multiple != 0)
      return cat("axis ", axis, " of ", *node.input(0)->shape(), " is no multiple of ", multiple);
  }
  return std::nullopt;
}

/// The operand `index` has an element for each place along `axis` of the first input.
Reason wrong_parameter_count(const Node& node, size_t index, int64_t axis) {
  const std::optional<int64_t> size = size_at(node.input(0), axis), own = size_at(node.input(index), 0);
  if (!size || !own || node.input(index)->rank() != 1 || own == size || own == 1) return std::nullopt;
  return cat("it has ", *own, " parameters for axis ", axis, " of ", *node.input(0)->shape());
}

}  // namespace

Reason failure_of(const Node& node) {
  using enum Op;
  if (indexes_one_axis(node) || indexes_leading_axes(node)) return index_past_the_end(node);
  switch (node.op()) {
    case Pad: return reflects_too_far(node);
    case DepthToSpace:
    case SpaceToDepth: return indivisible_by_block(node);
    case BatchNormalization:
    case InstanceNormalization: return wrong_parameter_count(node, 1, 1);
    case LayerNormalization:
    case PRelu:
    case RMSNormalization: return wrong_parameter_count(node, 1, node.input(0)->rank().value_or(0) - 1);
    case DequantizeLinear:
    case QuantizeLinear:
      return node.attribute("block_size") ? std::nullopt : wrong_parameter_count(node, 1, axis_of(node).value_or(-1));
    case Conv: {
      const std::optional<Ints> sizes = node.output()->sizes();
      if (!sizes || sizes->size() < 3 || std::count(sizes->begin() + 2, sizes->end(), 0) == 0) return std::nullopt;
      return "its input is smaller than its kernel";
    }
    case TopK: {
      const std::optional<int64_t> size = size_at(node.input(0), axis_of(node).value_or(-1));
      const std::optional<Dim> k = k_of(node);
      return size && k && provably_lt(*size, *k) ? Reason(cat("it takes ", *k, " of only ", *size, " elements"))
                                                 : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<ShapeConflict> find_failing_node(const Model& model) {
  for (const Node* node : model.graph().nodes()) {
    if (const Reason reason = failure_of(*node)) return ShapeConflict{node, *reason};
  }
  return std::nullopt;
}

bool hides_sizes_in_formulas(const Model& model) {
  const ValueSet data = data_values(model);
  return std::ranges::any_of(model.graph().nodes(), [&data](const Node* node) {
    const auto is_formula = [&data](const Value* input) {
      return input && input->producer() && !data.contains(input) && !input->constant() && !input->facts.elements;
    };
    if (indexes_one_axis(*node) || indexes_leading_axes(*node)) return is_formula(node->input(1));
    const bool has_open_size =
        std::ranges::any_of(results_of(*node), [](const Value* result) { return !result->facts.type.is_static(); });
    return has_open_size && std::ranges::any_of(operands_of(*node), is_formula);
  });
}

}  // namespace onnxcut
