#include "vectorize/leading_axis.h"

#include <algorithm>

#include "analysis/operators.h"
#include "ir/plugins.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

using Results = std::optional<Values>;

class Vectorizer {
 public:
  Vectorizer(Builder& build, const Node& node, const std::vector<BatchedOperand>& operands, const Items& items)
      : build_(build),
        node_(node),
        operands_(operands),
        items_(items),
        shift_(items.replace_unit_axis() && passes_unit_axis() ? 0 : 1) {}

  Results apply() const {
    if (is_reshaping(node_.op())) return Values{of_items(0)};
    if (is_broadcasting(node_.op())) return Values{broadcast()};
    if (const std::optional<Plugin> plugin = plugin_of(node_.op())) return nms_plugin(*plugin);
    switch (node_.op()) {
      case Op::MatMul: return matrix_product();
      case Op::Einsum: return einsum();
      case Op::Concat:
      case Op::GatherElements:
      case Op::ScatterElements: return with_shifted_axis(all_stacked());
      case Op::Gather: return varies(1) ? gather_at_varying_indices() : on_first_operand();
      case Op::GatherND: return gather_tuples();
      case Op::ScatterND: return build_.copy(node_, {stack(0), numbered_tuples(), stack(2)}).outputs();
      case Op::GridSample: return build_.copy(node_, {join(0), join(1)}).outputs();
      case Op::RoiAlign: return roi_align();
      case Op::Clip: return parameters_vary() ? clip() : on_first_operand();
      default: return parameters_vary() ? std::nullopt : on_first_operand();
    }
  }

 private:
  bool varies(size_t index) const { return operands_.at(index).has_leading_axis; }
  bool parameters_vary() const {
    return std::ranges::any_of(std::span(operands_).subspan(1), &BatchedOperand::has_leading_axis);
  }
  Ints sizes(size_t index) const { return *node_.input(index)->sizes(); }
  Ints result_sizes() const { return *node_.output()->sizes(); }

  std::optional<int64_t> own_axis() const {
    if (node_.op() != Op::CumSum) return axis_of(node_);
    const std::optional<Ints> axis = known_ints(node_.input(1));
    return axis ? normalize_axis(axis->at(0), node_.input(0)->rank()) : std::nullopt;
  }

  /// Whether operands and results start with an axis of size 1 that the node does nothing with.
  bool passes_unit_axis() const {
    const auto starts_with_one = [](const Ints& shape) { return !shape.empty() && shape[0] == 1; };
    const auto spares_first = [](const std::optional<Ints>& axes) { return axes && std::ranges::count(*axes, 0) == 0; };
    if (!starts_with_one(result_sizes())) return false;
    if (is_elementwise(node_.op()) || node_.op() == Op::Expand) return true;
    if (node_.op() == Op::MatMul) return result_sizes().size() > 2 || !varies(1);
    if (!starts_with_one(sizes(0))) return false;
    if (is_reduction(node_.op())) return spares_first(axes_of(node_));
    switch (node_.op()) {
      case Op::Pad:
      case Op::Tile: return true;
      case Op::Slice: {
        const std::optional<SliceOperands> bounds = slice_operands_of(node_);
        return bounds && spares_first(bounds->axes);
      }
      case Op::Transpose: return permutation_of(node_).value().at(0) == 0;
      case Op::Trilu: return sizes(0).size() > 2;
      case Op::GatherND:
      case Op::ScatterND: return false;
      default: return own_axis().value_or(0) > 0;
    }
  }

  Ints shifted(Ints axes) const {
    for (int64_t& axis : axes) axis += shift_;
    return axes;
  }

  /// A list with one entry for each axis, and `entry` for a new one.
  Ints extended(int64_t entry, const Ints& list) const { return shift_ > 0 ? with_leading_size(entry, list) : list; }

  Value* of_items(size_t index) const {
    return varies(index) ? operands_[index].value : items_.repeated(build_, operands_[index].value);
  }
  Value* stack_as(size_t index, const Ints& shape) const { return items_.stacked(build_, of_items(index), shape); }
  Value* join(size_t index) const { return items_.joined(build_, of_items(index), sizes(index)); }
  /// The operand with the items' axis, also where they share it.
  Value* stack(size_t index) const { return shift_ > 0 ? stack_as(index, sizes(index)) : join(index); }

  Values all_stacked() const {
    Values inputs;
    for (size_t i = 0; i < operands_.size(); ++i) inputs.push_back(stack(i));
    return inputs;
  }

  /// With axes of size 1 after the leading one, so that it broadcasts against the result as the operand did.
  Value* aligned(size_t index) const {
    if (!varies(index)) return operands_[index].value;
    Ints shape = sizes(index);
    shape.insert(shape.begin(), result_sizes().size() - shape.size(), 1);
    return stack_as(index, {shape.begin() + 1 - shift_, shape.end()});
  }

  Values with_first(Value* first) const {
    Values inputs;
    for (const BatchedOperand& operand : operands_) inputs.push_back(inputs.empty() ? first : operand.value);
    return inputs;
  }

  Value* broadcast() const {
    Values inputs;
    for (size_t i = 0; i < operands_.size(); ++i) inputs.push_back(aligned(i));
    // PRelu broadcasts only its slope.
    if (node_.op() == Op::PRelu) inputs[0] = stack(0);
    return build_.copy(node_, inputs).output();
  }

  Results clip() const {
    Value* clipped = aligned(0);
    if (node_.input(1)) clipped = build_.maximum(clipped, aligned(1));
    return Values{node_.input(2) ? build_.minimum(clipped, aligned(2)) : clipped};
  }

  Results matrix_product() const {
    if (sizes(0).size() >= 2 && sizes(1).size() >= 2) return Values{broadcast()};
    if (sizes(0).size() > 2 || sizes(1).size() > 2) return std::nullopt;
    const int64_t inner = sizes(1)[0];
    if (inner == 0) return std::nullopt;
    return Values{build_.op(Op::MatMul, {stack_as(0, {element_count(sizes(0)) / inner, inner}),
                                         stack_as(1, {inner, element_count(sizes(1)) / inner})})};
  }

  Results einsum() const {
    const std::string equation = node_.get_string("equation");
    char letter = 'a';
    while (letter <= 'z' && equation.find(letter) != std::string::npos) ++letter;
    if (letter > 'z' || equation.find("->") == std::string::npos) return std::nullopt;
    std::string longer;
    Values inputs;
    const auto start_operand = [&] {
      const size_t index = inputs.size();
      inputs.push_back(varies(index) ? stack_as(index, sizes(index)) : operands_[index].value);
      if (varies(index)) longer += letter;
    };
    start_operand();
    for (const char symbol : equation) {
      longer += symbol;
      if (symbol == ',') start_operand();
      if (symbol == '>') longer += letter;
    }
    return Values{build_.op(Op::Einsum, inputs, {{"equation", longer}})};
  }

  Results gather_at_varying_indices() const {
    const Ints all = sizes(0);
    const auto axis = all.begin() + axis_of(node_).value();
    const Ints row(axis + 1, all.end());
    const int64_t outer = element_count({all.begin(), axis}), inner = element_count(row);
    const int64_t picks = element_count(sizes(1));
    if (outer == 1 && !varies(0))
      return Values{build_.gather(build_.reshape(operands_[0].value, {axis, all.end()}), stack_as(1, sizes(1)))};
    if (outer == 1 && inner > 1 && build_.opset() >= 12) {
      return Values{build_.op(Op::GatherND,
                              {stack_as(0, {axis, all.end()}), build_.cast(stack_as(1, {picks, 1}), DType::Int64)},
                              {{"batch_dims", int64_t{1}}})};
    }
    if (build_.opset() < 11) return std::nullopt;
    const auto around = [&](int64_t before, int64_t size, int64_t after) {
      Ints shape{size};
      if (outer != 1) shape.insert(shape.begin(), before);
      if (inner != 1) shape.push_back(after);
      return shape;
    };
    Value* indices = stack_as(1, around(1, picks, 1));
    if (outer * inner != 1) indices = build_.expand(indices, around(outer, picks, inner));
    return Values{build_.op(Op::GatherElements, {stack_as(0, around(outer, *axis, inner)), indices},
                            {{"axis", int64_t{outer == 1 ? 1 : 2}}})};
  }

  /// The index tuples of a GatherND or ScatterND, each with its item's number in front.
  Value* numbered_tuples() const {
    Ints shape = sizes(1);
    shape.back() = 1;
    Value* numbers = items_.stacked(build_, items_.numbers(build_), Ints(shape.size(), 1));
    return build_.concat({build_.expand(numbers, with_leading_size(1, shape)), stack(1)}, std::ssize(shape));
  }

  Results gather_tuples() const {
    const int64_t batch_axes = node_.get_int("batch_dims");
    if (!varies(0) && batch_axes == 0) return build_.copy(node_, {operands_[0].value, stack(1)}).outputs();
    if (build_.opset() < 12) return Values{build_.op(Op::GatherND, {stack(0), numbered_tuples()})};
    return Values{build_.op(Op::GatherND, all_stacked(), {{"batch_dims", batch_axes + 1}})};
  }

  Results roi_align() const {
    if (!varies(0)) return build_.copy(node_, {operands_[0].value, join(1), join(2)}).outputs();
    if (build_.opset() < 11) return std::nullopt;
    Value* firsts = build_.with(Op::Mul, items_.numbers(build_), static_cast<double>(sizes(0)[0]));
    Value* maps = build_.op(Op::Add, {items_.stacked(build_, firsts, {1}), stack_as(2, sizes(2))});
    return build_.copy(node_, {join(0), join(1), items_.joined(build_, maps, sizes(2))}).outputs();
  }

  Results nms_plugin(Plugin plugin) const {
    if (plugin == Plugin::MmcvRoiAlign) return std::nullopt;
    Values inputs;
    for (size_t i = 0; i < operands_.size(); ++i) inputs.push_back(join(i));
    return build_.copy(node_, inputs).outputs();
  }

  /// The same node, along the axis that its own has become.
  Results with_shifted_axis(const Values& inputs) const {
    const std::optional<int64_t> axis = axis_of(node_);
    if (!axis) return std::nullopt;
    Attributes attributes = node_.attributes();
    std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "axis"; });
    attributes.push_back({"axis", *axis + shift_});
    Node& copy = build_.node(node_.op(), inputs, std::move(attributes), node_.outputs().size());
    copy.extra = node_.extra;
    return copy.outputs();
  }

  /// For an operator that treats the entries of its first axis alike, and apart from each other.
  Results within_first_axis() const { return build_.copy(node_, with_first(join(0))).outputs(); }

  Results slice() const {
    const std::optional<SliceOperands> bounds = slice_operands_of(node_);
    const auto starts = bounds && bounds->starts ? constants(*bounds->starts) : std::nullopt;
    const auto ends = bounds && bounds->ends ? constants(*bounds->ends) : std::nullopt;
    if (!starts || !ends) return std::nullopt;
    return Values{build_.slice(stack(0), *starts, *ends, shifted(bounds->axes), bounds->steps)};
  }

  Results pad() const {
    const std::optional<Padding> padding = padding_of(node_);
    const auto before = padding ? constants(padding->before) : std::nullopt;
    const auto after = padding ? constants(padding->after) : std::nullopt;
    if (!before || !after || (shift_ == 0 && before->at(0) != 0)) return std::nullopt;
    Ints pads = extended(0, *before);
    std::ranges::copy(extended(0, *after), std::back_inserter(pads));
    if (build_.opset() >= 11) return build_.copy(node_, {stack(0), build_.ints(pads), operand(2)}).outputs();
    return Values{
        build_.op(Op::Pad, {stack(0)}, {{"mode", padding->mode}, {"pads", pads}, {"value", node_.get_float("value")}})};
  }

  Value* operand(size_t index) const { return index < operands_.size() ? operands_[index].value : nullptr; }

  Results tile() const {
    const std::optional<Ints> repeats = known_ints(node_.input(1));
    if (!repeats) return std::nullopt;
    return build_.copy(node_, {stack(0), build_.ints(extended(1, *repeats))}).outputs();
  }

  Results running_sum() const {
    const std::optional<int64_t> axis = own_axis();
    if (!axis) return std::nullopt;
    return build_.copy(node_, {stack(0), build_.scalar_int(*axis + shift_)}).outputs();
  }

  Results reduction() const {
    const std::optional<Ints> axes = axes_of(node_);
    // Over no axes, some reductions still change each element.
    if (!axes || axes->empty()) return std::nullopt;
    return Values{build_.reduce(node_.op(), stack(0), shifted(*axes), node_.get_int("keepdims") != 0)};
  }

  Results resize() const {
    const Ints result = result_sizes();
    if (sizes(0).at(0) != result.at(0)) return std::nullopt;
    if (resize_operands_of(node_).scales) return within_first_axis();
    if (node_.get_string("keep_aspect_ratio_policy") != "stretch") return std::nullopt;
    const Ints axes = node_.get_ints("axes", {0});
    if (std::ranges::none_of(axes, [&](int64_t axis) { return normalize_axis(axis, result.size()) == 0; }))
      return within_first_axis();
    if (node_.attribute("axes")) return std::nullopt;
    Value* all_sizes = items_.shape(build_, result[0], {result.begin() + 1, result.end()});
    return build_.copy(node_, {join(0), operand(1), operand(2), all_sizes}).outputs();
  }

  Results quantization() const {
    if (element_count(sizes(1)) == 1) return build_.copy(node_, with_first(stack(0))).outputs();
    return sizes(1).size() == 1 ? with_shifted_axis(with_first(stack(0))) : std::nullopt;
  }

  Results on_first_operand() const {
    if (is_unary_elementwise(node_.op())) return build_.copy(node_, with_first(aligned(0))).outputs();
    if (is_reduction(node_.op())) return reduction();
    switch (node_.op()) {
      case Op::Slice: return slice();
      case Op::Pad: return pad();
      case Op::Tile: return tile();
      case Op::CumSum: return running_sum();
      case Op::Expand: return Values{build_.expand(aligned(0), extended(1, result_sizes()))};
      case Op::Transpose:
        return Values{build_.transpose(stack(0), extended(0, shifted(permutation_of(node_).value())))};
      case Op::Trilu: return build_.copy(node_, with_first(stack(0))).outputs();
      case Op::DequantizeLinear:
      case Op::QuantizeLinear: return quantization();
      case Op::ArgMax:
      case Op::ArgMin:
      case Op::Gather:
      case Op::Hardmax:
      case Op::LogSoftmax:
      case Op::LpNormalization:
      case Op::Softmax:
      case Op::Split:
      case Op::TopK: return with_shifted_axis(with_first(stack(0)));
      case Op::LayerNormalization:
      case Op::RMSNormalization:
        return node_.outputs().size() == 1 ? with_shifted_axis(with_first(stack(0))) : std::nullopt;
      case Op::Gemm: {
        const bool has_bias_rows = node_.input(2) && sizes(2).size() == 2 && sizes(2)[0] > 1;
        return node_.get_int("transA") == 0 && !has_bias_rows ? within_first_axis() : std::nullopt;
      }
      case Op::Resize: return resize();
      default: return works_on_each_image(node_) ? within_first_axis() : std::nullopt;
    }
  }

  Builder& build_;
  const Node& node_;
  const std::vector<BatchedOperand>& operands_;
  const Items& items_;
  int64_t shift_;  // 1 where the items get an axis of their own, and 0 where they take that of size 1
};

}  // namespace

std::optional<Values> add_leading_axis(Builder& build, const Node& node, const std::vector<BatchedOperand>& operands,
                                       const Items& items) {
  const auto is_static = [](const Value* value) { return !value || value->sizes(); };
  if (operands.empty() || !node.output() || !std::ranges::all_of(node.inputs(), is_static) ||
      !std::ranges::all_of(node.outputs(), is_static)) {
    return std::nullopt;
  }
  return Vectorizer(build, node, operands, items).apply();
}

bool works_on_each_image(const Node& node) {
  using enum Op;
  return node.outputs().size() == 1 &&
         computes(node, {AveragePool, BatchNormalization, Conv, ConvTranspose, DepthToSpace, GlobalAveragePool,
                         GlobalMaxPool, GroupNormalization, InstanceNormalization, LRN, LpPool, MaxPool, SpaceToDepth});
}

std::optional<size_t> index_operand(const Node& node) {
  using enum Op;
  if (node.is({Gather, GatherElements, GatherND, ScatterElements, ScatterND})) return 1;
  return node.op() == RoiAlign ? std::optional<size_t>(2) : std::nullopt;
}

}  // namespace onnxcut
