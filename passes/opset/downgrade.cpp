// Carries nodes down across the opsets that changed their spelling or their meaning.
#include <algorithm>
#include <limits>

#include "onnxcut/ops/views.h"
#include "opset/change.h"

namespace onnxcut {
namespace {

void keep_inputs(Node& node, size_t count) {
  Values inputs = node.inputs();
  inputs.resize(std::min(count, inputs.size()));
  node.set_inputs(inputs);
}

void input_to_list(Node& node, size_t index, const std::string& name) {
  if (!node.input(index)) return;
  const Ints list = need(known_ints(node.input(index)), quote(name));
  if (!list.empty()) node.set_attribute({name, list});
  node.set_input(index, nullptr);
}

void axes_to_attribute(Node& node, Builder& build) {
  input_to_list(node, 1, "axes");
  keep_inputs(node, 1);
  const bool reduces_nothing = node.get_int("noop_with_empty_axes") != 0 && !node.attribute("axes");
  node.erase_attribute("noop_with_empty_axes");
  if (!reduces_nothing) return;
  // Reducing an added axis of one element keeps the square of ReduceSumSquare, and the like.
  Node& reduction = *build.reduce(node.op(), build.unsqueeze(node.input(0), {0}), {0}, false)->producer();
  replace_output(node, reduction, reduction.output());
}

void dft_axis_to_attribute(Node& node, Builder& /*build*/) {
  const int64_t axis = node.input(2) ? need(known_ints(node.input(2)), "its axis").at(0) : -2;
  node.set_attribute({"axis", need(normalize_axis(axis, node.input(0)->rank()), "its rank")});
  keep_inputs(node, 2);
}

void use_old_sampling_mode(Node& node, Builder& /*build*/) {
  if (need(node.input(0)->rank(), "its rank") != 4) throw Refusal("that opset samples only inputs of rank 4");
  const std::string mode = attribute_at<std::string>(20, node, "mode");
  node.set_attribute({"mode", mode == "nearest" ? mode : "bi" + mode});
}

auto without(std::string_view attribute, std::vector<std::string_view> modes) {
  return [attribute, modes = std::move(modes)](Node& node, Builder& /*build*/) {
    const std::string mode = node.get_string(attribute);
    if (std::ranges::count(modes, mode) > 0) throw Refusal("that opset has no ", attribute, ' ', quote(mode));
  };
}

void erase_unit_dilations(Node& node, Builder& /*build*/) {
  if (std::ranges::all_of(node.get_ints("dilations"), [](int64_t step) { return step == 1; })) {
    node.erase_attribute("dilations");
  }
}

// With `num_outputs`, the last part may be shorter; without, the parts are equal or listed.
void list_parts(Node& node, Builder& build) {
  if (!node.attribute("num_outputs")) return;
  const auto sizes = split_sizes_of(node);
  node.erase_attribute("num_outputs");
  if (sizes && sizes->front() == sizes->back()) return;
  if (const auto numbers = sizes ? constants(*sizes) : std::nullopt) return node.set_input(1, build.ints(*numbers));
  const auto count = static_cast<double>(node.outputs().size());
  Value* total = build.gather(build.op(Op::Shape, {node.input(0)}), build.ints({node.get_int("axis")}));
  Values parts(node.outputs().size(), build.with(Op::Div, build.with(Op::Add, total, count - 1), count));
  parts.back() = build.op(Op::Sub, {total, build.with(Op::Mul, parts.front(), count - 1)});
  node.set_input(1, build.concat(parts, 0));
}

void pad_every_axis(Node& node, Builder& build) {
  if (node.input(3)) {
    Padding padding = need(padding_of(node), "its pads, axes and rank");
    padding.before.insert(padding.before.end(), padding.after.begin(), padding.after.end());
    node.set_input(1, build.ints(need(constants(padding.before), "its pads")));
  }
  keep_inputs(node, 3);
}

void resize_every_axis(Node& node, Builder& build) {
  const Ints axes = node.get_ints("axes");
  if (axes.empty()) return;
  if (node.get_string("coordinate_transformation_mode") == "tf_crop_and_resize") {
    throw Refusal("tf_crop_and_resize with 'axes' needs opset 18");
  }
  // Each axis picks its entry from those that change nothing, followed by the given ones.
  const int64_t rank = need(node.input(0)->rank(), "its rank");
  Ints picks = iota(rank);
  for (int64_t i = 0; i < std::ssize(axes); ++i) picks[need(normalize_axis(axes[i], rank), "its axes")] = rank + i;
  const auto [scales, sizes] = resize_operands_of(node);
  Value* unchanged = scales ? build.filled(DType::Float32, {rank}, 1) : build.op(Op::Shape, {node.input(0)});
  node.set_input(scales ? 2 : 3,
                 build.gather(build.concat({unchanged, scales ? scales : sizes}, 0), build.ints(picks)));
  node.set_input(1, nullptr);
  node.erase_attribute("axes");
}

void require_old_roi_coordinates(Node& node, Builder& /*build*/) {
  if (attribute_at<std::string>(16, node, "coordinate_transformation_mode") != "output_half_pixel") {
    throw Refusal("half_pixel coordinates need opset 16");
  }
  node.erase_attribute("coordinate_transformation_mode");
}

void slice_the_shape(Node& node, Builder& build) {
  if (node.get_int("start") == 0 && !node.attribute("end")) return;
  Node& whole = build.node(Op::Shape, {node.input(0)});
  replace_output(node, whole,
                 build.slice(whole.output(), {node.get_int("start")}, {node.get_int("end", unbounded)}, {0}));
}

// Whether a 0 in the Reshape's target could mean anything else without `allowzero`, when it copies the input's size.
bool needs_allowzero(const Node& node) {
  const auto* before = node.input(0)->shape();
  const auto& target = node.input(1)->facts.elements;
  if (node.get_int("allowzero") == 0 || (before && provably_lt(0, product(*before)))) return false;
  const auto is_safe = [&](int64_t axis) {
    const Dim& size = (*target)[axis];
    return provably_ne(size, 0) || (before && axis < std::ssize(*before) && (*before)[axis] == size);
  };
  // With `allowzero`, a target that has -1 may not have 0.
  return !target ||
         (std::ranges::count(*target, Dim(-1)) == 0 && !std::ranges::all_of(iota(std::ssize(*target)), is_safe));
}

// Before opset 13 these work on all axes from `axis` on, so the axis must be the last.
void transpose_around(Node& node, Builder& build) {
  const int64_t given = attribute_at<int64_t>(13, node, "axis");
  node.set_attribute({"axis", given});
  if (given == -1) return;
  const int64_t last = need(node.input(0)->rank(), "its rank") - 1;
  const int64_t axis = need(axis_of(node), "its axis");
  if (axis == last) return;
  Ints swap = iota(last + 1);
  std::swap(swap[axis], swap[last]);
  Node& moved = build.node(node.op(), {build.transpose(node.input(0), swap)}, {{"axis", last}});
  replace_output(node, moved, build.transpose(moved.output(), swap));
}

void give_empty_resize_operands(Node& node, Builder& build) {
  for (const size_t i : {1, 2}) {
    if (!node.input(i)) node.set_input(i, build.constant(Tensor::of<float>({0}, {})));
  }
}

void require_one_scale(Node& node, Builder& /*build*/) {
  const Ints sizes = need(node.input(1)->sizes(), "the shape of its scale");
  if (element_count(sizes) != 1) throw Refusal("a scale for each channel needs opset 13");
  node.erase_attribute("axis");
}

void ratio_to_attribute(Node& node, Builder& build) {
  if (node.input(2) && scalar_value(node.input(2)) != 0) throw Refusal("training mode needs opset 12");
  drop_mask(node, build);
  if (const auto ratio = scalar_value(node.input(1))) node.set_attribute({"ratio", static_cast<float>(*ratio)});
  node.erase_attribute("seed");
  keep_inputs(node, 1);
}

void spell_as_tensor(Node& node, Builder& /*build*/) {
  const auto tensor = tensor_of(node);
  if (!tensor) return;
  while (!node.attributes().empty()) node.erase_attribute(node.attributes().front().name);
  node.set_attribute({"value", *tensor});
}

// For a change that depends on the type. Only its callers tell a function's types, and a refusal gets it inlined.
DType input_type(const Node& node, Builder& build) {
  const DType dtype = node.input(0)->dtype();
  const bool is_in_function = !build.model().graph().encloses(node.graph());
  if (dtype == DType::Undefined && is_in_function) throw Refusal("the type of its input must be known");
  return dtype;
}

// Max, Min and Clip of integers, by comparing and choosing.
void choose_integers(Node& node, Builder& build) {
  Value* result = node.input(0);
  if (!is_integer(input_type(node, build))) return;
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (!node.input(i)) continue;
    if (node.input(i)->dtype() != result->dtype()) throw Refusal("the types of its inputs must be known");
    const bool raises = node.op() == Op::Max || (node.op() == Op::Clip && i == 1);
    result = raises ? build.maximum(result, node.input(i)) : build.minimum(result, node.input(i));
  }
  if (result == node.input(0)) result = build.op(Op::Identity, {result});
  replace_output(node, *result->producer(), result);
}

void count_axes_from_front(Node& node, Builder& /*build*/) {
  Ints axes = node.get_ints("axes");
  const auto from_front = [&](int64_t axis) {
    if (axis >= 0) return axis;
    return axis + need(node.input(0)->rank(), "its rank") + (node.op() == Op::Unsqueeze ? std::ssize(axes) : 0);
  };
  std::ranges::transform(axes, axes.begin(), from_front);
  if (!axes.empty()) node.set_attribute({"axes", axes});
  if (const auto* axis = node.find<int64_t>("axis")) node.set_attribute({"axis", from_front(*axis)});
}

void count_slice_axes_from_front(Node& node, Builder& build) {
  const auto axes = known_ints(node.input(3));
  if (!axes || std::ranges::none_of(*axes, [](int64_t axis) { return axis < 0; })) return;
  const Ints normal = need(slice_operands_of(node), "its rank").axes;
  node.set_input(3, build.constant(Tensor::from_ints(node.input(3)->dtype(), {std::ssize(normal)}, normal)));
}

void require_equal_branch_shapes(Node& node, Builder& /*build*/) {
  if (!node.get_graph("then_branch") || !node.get_graph("else_branch")) throw Refusal("it lacks a branch");
  const Values& firsts = node.get_graph("then_branch")->outputs();
  const Values& seconds = node.get_graph("else_branch")->outputs();
  if (!std::ranges::equal(firsts, seconds, [](Value* a, Value* b) { return a->facts.type == b->facts.type; })) {
    throw Refusal("branches of different shapes need opset 11");
  }
}

void clip_bounds_to_attributes(Node& node, Builder& build) {
  if (const auto bounds = clip_bounds_of(node); !bounds || !(bounds->low <= bounds->high)) {
    if (build.opset() < 8) throw Refusal("its bounds must be constant and in order in that opset");
    const auto bound = [&](size_t index, float fallback) {
      return node.input(index) ? node.input(index) : build.scalar(node.input(0)->dtype(), fallback);
    };
    constexpr float largest = std::numeric_limits<float>::max();
    Node& lowered = build.node(Op::Min, {build.op(Op::Max, {node.input(0), bound(1, -largest)}), bound(2, largest)});
    return replace_output(node, lowered, lowered.output());
  }
  if (const auto low = scalar_value(node.input(1))) node.set_attribute({"min", static_cast<float>(*low)});
  if (const auto high = scalar_value(node.input(2))) node.set_attribute({"max", static_cast<float>(*high)});
  keep_inputs(node, 1);
}

void pads_to_attributes(Node& node, Builder& /*build*/) {
  const double fill = node.input(2) ? need(scalar_value(node.input(2)), "its fill value") : 0;
  if (fill != static_cast<float>(fill)) throw Refusal("its fill value must be a float32 in that opset");
  if (fill != 0) node.set_attribute({"value", static_cast<float>(fill)});
  input_to_list(node, 1, "pads");
  keep_inputs(node, 1);
}

std::vector<double> constant_scales(const Value* scales) {
  if (!scales || !scales->constant()) throw Refusal("it must have constant scales");
  return scales->constant()->doubles();
}

// See `spell_out_resize` for what Resize-10 does.
void require_old_resize(Node& node, Builder& /*build*/) {
  const std::string mode = node.get_string("mode");
  Value* scales = resize_operands_of(node).scales;
  if (!scales || mode == "cubic" ||
      attribute_at<std::string>(11, node, "coordinate_transformation_mode") != "asymmetric") {
    throw Refusal("only nearest and linear resizing by scales, with asymmetric coordinates, exist in that opset");
  }
  const std::string rounding = node.get_string("nearest_mode");
  const auto rounds_alike = [&](double scale) { return scale == 1 || rounding == (scale > 1 ? "floor" : "ceil"); };
  if (mode == "nearest" && !std::ranges::all_of(constant_scales(scales), rounds_alike)) {
    throw Refusal("that opset cannot express its 'nearest_mode'");
  }
  for (const char* name :
       {"coordinate_transformation_mode", "nearest_mode", "cubic_coeff_a", "exclude_outside", "extrapolation_value"}) {
    node.erase_attribute(name);
  }
  node.set_inputs({node.input(0), scales});
}

void give_bias(Node& node, Builder& build) {
  if (node.input(2)) return;
  if (!is_plain(node.input(0)->dtype())) throw Refusal("the type of its input must be known");
  node.set_input(2, build.scalar(node.input(0)->dtype(), 0));
}

void use_old_scatter(Node& node, Builder& /*build*/) {
  if (node.get_string("reduction") == "none") node.erase_attribute("reduction");
  node.set_op(Op::Scatter);
}

void sizes_to_attribute(Node& node, Builder& /*build*/) {
  input_to_list(node, 1, "split");
  if (std::ranges::any_of(node.get_ints("split"), [](int64_t size) { return size < 0; })) {
    throw Refusal("a part has a negative size");
  }
  keep_inputs(node, 1);
}

void slice_operands_to_attributes(Node& node, Builder& /*build*/) {
  if (node.input(4) && std::ranges::any_of(need(known_ints(node.input(4)), "'steps'"), [](auto s) { return s != 1; })) {
    throw Refusal("steps need opset 10");
  }
  input_to_list(node, 1, "starts");
  input_to_list(node, 2, "ends");
  input_to_list(node, 3, "axes");
  keep_inputs(node, 1);
}

void k_to_attribute(Node& node, Builder& /*build*/) {
  node.set_attribute({"k", need(known_ints(node.input(1)), "'k'").at(0)});
  keep_inputs(node, 1);
}

void resize_to_upsample(Node& node, Builder& /*build*/) {
  if (std::ranges::any_of(constant_scales(node.input(1)), [](double scale) { return scale < 1; })) {
    throw Refusal("shrinking needs opset 10");
  }
  node.set_op(Op::Upsample);
}

void scales_to_attribute(Node& node, Builder& /*build*/) {
  const std::vector<double> scales = constant_scales(node.input(1));
  node.set_attribute({"scales", std::vector<float>(scales.begin(), scales.end())});
  keep_inputs(node, 1);
}

void require_same_shapes(Node& node, Builder& /*build*/) {
  const auto differs = [&](const Value* x) { return !x->shape() || x->facts.type != node.input(0)->facts.type; };
  if (std::ranges::any_of(node.inputs(), differs)) throw Refusal("broadcasting needs opset 8");
}

void refuse_doubles(Node& node, Builder& build) {
  if (input_type(node, build) == DType::Float64) throw Refusal("ONNX Runtime cannot run it on float64 in that opset");
}

}  // namespace

// The input gets a leading axis for each size of the target, which a Slice empties where that size is 0.
void emulate_allowzero(Node& node, Builder& build) {
  if (needs_allowzero(node)) {
    Value* target = node.input(1);
    const int64_t rank = element_count(need(target->sizes(), "the length of its target"));
    if (rank > 64) throw Refusal("its target is too long");
    Ints leading(rank, 1);
    leading.push_back(-1);
    Value* ends = build.op(Op::Abs, {target});
    node.set_input(0, build.op(Op::Slice, {build.reshape(node.input(0), leading), build.ints(Ints(rank, 0)), ends}));
  }
  node.erase_attribute("allowzero");
}

const std::vector<OperatorChange>& downgrades() {
  using enum Op;
  static const std::vector<OperatorChange> changes = {
      // newest_forms.cpp has replaced those with other coefficients.
      {29, {HammingWindow}, erasing("alpha")},
      {29, {HammingWindow}, erasing("beta")},
      // Both matter only for types that came with them, and those are refused.
      {24, {Cast, CastLike}, erasing("round_mode")},
      {22, {AveragePool, LpPool, MaxPool}, [](Node& node, Builder&) { spell_out_dropped_window(node); }},
      {20, {DFT}, dft_axis_to_attribute},
      {20, {GridSample}, use_old_sampling_mode},
      {20, {GridSample}, refuse_doubles},
      {19, {Cast, CastLike, QuantizeLinear}, erasing("saturate")},
      {19, {AveragePool}, erase_unit_dilations},
      {19, {AveragePool}, keep_average_pool_divisor},
      {19, {Pad}, without("mode", {"wrap"})},
      {19, {Resize}, without("coordinate_transformation_mode", {"half_pixel_symmetric"})},
      {18, later_reductions, axes_to_attribute},
      {18, {LpPool}, erase_unit_dilations},
      {18, {Pad}, pad_every_axis},
      {18, {Resize}, resize_every_axis},
      {18, {ScatterElements, ScatterND}, without("reduction", {"max", "min"})},
      {18, {Split}, list_parts},
      {16, {RoiAlign}, require_old_roi_coordinates},
      {15, {Op::Shape}, slice_the_shape},
      {14, {Reshape}, emulate_allowzero},
      {13, {ReduceSum, Squeeze, Unsqueeze}, axes_to_attribute},
      {13, {Split}, sizes_to_attribute},
      {13, {Hardmax, LogSoftmax, Softmax}, transpose_around},
      {13, {Resize}, give_empty_resize_operands},
      {13, {DequantizeLinear, QuantizeLinear}, require_one_scale},
      {12, {Constant}, spell_as_tensor},
      {12, {Dropout}, ratio_to_attribute},
      {12, {Clip}, refuse_doubles},
      {12, {Clip, Max, Min}, choose_integers},
      {11, later_reductions, count_axes_from_front},
      {11,
       {ArgMax, ArgMin, Compress, Concat, Flatten, Gather, Hardmax, LogSoftmax, ReduceSum, ScatterElements, Softmax,
        Split, Squeeze, Unsqueeze},
       count_axes_from_front},
      {11, {Slice}, count_slice_axes_from_front},
      {11, {If}, require_equal_branch_shapes},
      {11, {Clip}, clip_bounds_to_attributes},
      {11, {Gemm}, give_bias},
      {11, {Pad}, pads_to_attributes},
      {11, {Resize}, require_old_resize},
      {11, {ScatterElements}, use_old_scatter},
      {10, {MaxPool}, erase_unit_dilations},
      {10, {Resize}, resize_to_upsample},
      {10, {Slice}, slice_operands_to_attributes},
      {10, {TopK}, k_to_attribute},
      {9, {Scan}, [](Node&, Builder&) { throw Refusal("Scan has a batch axis in that opset"); }},
      {9, {Upsample}, scales_to_attribute},
      {8, {Max, Mean, Min, Sum}, require_same_shapes},
      {8, {Max, MaxPool, Min}, refuse_doubles},
  };
  return changes;
}

}  // namespace onnxcut
