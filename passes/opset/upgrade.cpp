// Carries nodes up across the opsets that changed their spelling or their meaning.
#include <algorithm>

#include "eval/limits.h"
#include "onnxcut/ops/views.h"
#include "opset/change.h"

namespace onnxcut {
namespace {

void list_to_input(Node& node, std::string_view name, size_t index, Builder& build) {
  if (const Ints* list = node.find<Ints>(name); list && !list->empty()) node.set_input(index, build.ints(*list));
  node.erase_attribute(name);
}

// A float attribute becomes a scalar of the first input's type.
void number_to_input(Node& node, std::string_view name, size_t index, Builder& build) {
  if (const auto* number = node.find<float>(name)) {
    if (!is_plain(node.input(0)->dtype())) throw Refusal("the type of its input must be known");
    node.set_input(index, build.scalar(node.input(0)->dtype(), *number));
  }
  node.erase_attribute(name);
}

void axes_to_input(Node& node, Builder& build) { list_to_input(node, "axes", 1, build); }

// Lines up the second input with the first one's axes from `axis` on, as NumPy's broadcasting needs.
void align_second_input(Node& node, int64_t axis, Builder& build) {
  const int64_t rank = need(node.input(1)->rank(), "the rank of its second input");
  Ints trailing = iota(std::max<int64_t>(need(node.input(0)->rank(), "its rank") - axis - rank, 0));
  for (int64_t& added : trailing) added += rank;
  if (rank > 0 && !trailing.empty()) node.set_input(1, build.unsqueeze(node.input(1), trailing));
}

void broadcast_like_numpy(Node& node, Builder& build) {
  if (node.attribute("axis") && node.get_int("broadcast") != 0) {
    align_second_input(node, need(axis_of(node), "its rank"), build);
  }
  node.erase_attribute("axis");
  node.erase_attribute("broadcast");
}

void slope_per_channel(Node& node, Builder& build) {
  if (node.input(1)->rank() == 1) align_second_input(node, 1, build);
}

void require_test_mode(Node& node, Builder& /*build*/) {
  if (node.get_int("is_test") == 0) throw Refusal("it is in training mode");
  node.erase_attribute("is_test");
}

void keep_selu_constants(Node& node, Builder& /*build*/) {
  node.set_attribute({"alpha", node.get_float("alpha", 1.6732F)});
  node.set_attribute({"gamma", node.get_float("gamma", 1.0507F)});
}

void scales_to_input(Node& node, Builder& build) {
  if (const auto* scales = node.find<std::vector<float>>("scales")) {
    node.set_input(1, build.constant(Tensor::of({std::ssize(*scales)}, *scales)));
  }
  node.erase_attribute("scales");
}

void slice_operands_to_inputs(Node& node, Builder& build) {
  node.set_input(1, build.ints(node.get_ints("starts")));
  node.set_input(2, build.ints(node.get_ints("ends")));
  node.erase_attribute("starts");
  node.erase_attribute("ends");
  list_to_input(node, "axes", 3, build);
}

void k_to_input(Node& node, Builder& build) {
  node.set_input(1, build.ints({node.get_int("k")}));
  node.erase_attribute("k");
}

void clip_bounds_to_inputs(Node& node, Builder& build) {
  number_to_input(node, "min", 1, build);
  number_to_input(node, "max", 2, build);
}

void pads_to_inputs(Node& node, Builder& build) {
  list_to_input(node, "pads", 1, build);
  if (node.get_float("value") == 0) node.erase_attribute("value");
  number_to_input(node, "value", 2, build);
}

// Resize-10 has no half-pixel shift. In "nearest" mode it rounds down along axes that grow, and up along those that
// shrink, so a Resize that may do both becomes two.
void spell_out_resize(Node& node, Builder& build) {
  Value* scales = node.input(1);
  Value* roi = build.opset() < 13 ? build.constant(Tensor::of<float>({0}, {})) : nullptr;
  node.set_inputs({node.input(0), roi, scales});
  node.set_attribute({"coordinate_transformation_mode", "asymmetric"});
  if (node.get_string("mode") != "nearest" || node.attribute("nearest_mode")) return;
  const auto may_have = [scales](auto&& predicate) {
    return !scales->constant() || std::ranges::any_of(scales->constant()->doubles(), predicate);
  };
  const bool shrinks = may_have([](double scale) { return scale < 1; });
  const bool grows = may_have([](double scale) { return scale > 1; });
  node.set_attribute({"nearest_mode", shrinks ? "ceil" : "floor"});
  if (!shrinks || !grows) return;
  Value* one = build.scalar(DType::Float32, 1);
  node.set_input(0, build.copy(node, {node.input(0), roi, build.op(Op::Min, {scales, one})}).output());
  node.set_input(2, build.op(Op::Max, {scales, one}));
  node.set_attribute({"nearest_mode", "floor"});
}

void upsample_to_resize(Node& node, Builder& build) {
  node.set_op(Op::Resize);
  if (build.opset() > 10 && node.get_string("mode") == "nearest") {
    node.set_attribute({"nearest_mode", "floor"});
  }
}

void ratio_to_input(Node& node, Builder& build) {
  drop_mask(node, build);
  if (const auto* ratio = node.find<float>("ratio")) node.set_input(1, build.scalar(DType::Float32, *ratio));
  node.erase_attribute("ratio");
}

// Before opset 13 these work on all axes from `axis` on, as if flattened.
void flatten_around(Node& node, Builder& build) {
  Value* x = node.input(0);
  const int64_t axis = attribute_at<int64_t>(12, node, "axis");
  const auto first = normalize_axis(axis, x->rank());
  const auto is_one = [](const Dim& dim) { return dim == 1; };
  if (axis == -1 || (first && x->shape() && std::all_of(x->shape()->begin() + *first + 1, x->shape()->end(), is_one))) {
    node.set_attribute({"axis", axis});
    return;
  }
  Node& flat = build.node(node.op(), {build.op(Op::Flatten, {x}, {{"axis", axis}})}, {{"axis", int64_t{1}}});
  Node& restore = build.node(Op::Reshape, {flat.output(), build.op(Op::Shape, {x})}, {{"allowzero", int64_t{1}}});
  if (build.opset() < 14) emulate_allowzero(restore, build);
  replace_output(node, flat, restore.output());
}

// Its places lie half a pixel beyond those of half_pixel, which another way of rounding makes up for.
void replace_tf_half_pixel(Node& node, Builder& /*build*/) {
  if (node.get_string("coordinate_transformation_mode") != "tf_half_pixel_for_nn") return;
  const std::string rounding = node.get_string("nearest_mode");
  if (node.get_string("mode") != "nearest" || (rounding != "floor" && rounding != "round_prefer_floor"))
    throw Refusal("opset 13 dropped the mode tf_half_pixel_for_nn, and no other gives these pixels");
  node.set_attribute({"coordinate_transformation_mode", "half_pixel"});
  node.set_attribute({"nearest_mode", rounding == "floor" ? "round_prefer_ceil" : "ceil"});
}

void omit_empty_resize_operands(Node& node, Builder& /*build*/) {
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (node.input(i) && node.input(i)->sizes() == Ints{0}) node.set_input(i, nullptr);
  }
}

void require_one_output(Node& node, Builder& /*build*/) {
  if (node.outputs().size() > 1) throw Refusal("it is in training mode, whose outputs changed in opset 14");
}

void count_parts(Node& node, Builder& /*build*/) {
  if (!node.input(1)) node.set_attribute({"num_outputs", std::ssize(node.outputs())});
}

void dft_axis_to_input(Node& node, Builder& build) {
  node.set_input(2, build.scalar_int(attribute_at<int64_t>(19, node, "axis")));
  node.erase_attribute("axis");
}

void use_new_sampling_mode(Node& node, Builder& /*build*/) {
  if (const auto* mode = node.find<std::string>("mode"); mode && mode->starts_with("bi")) {
    node.set_attribute({"mode", mode->substr(2)});
  }
}

// Scale and bias had an entry for each group, and now have one for each channel.
void scale_per_channel(Node& node, Builder& build) {
  const auto* shape = node.input(0)->shape();
  const int64_t channels = need(shape && shape->size() > 1 ? (*shape)[1].constant() : std::nullopt, "its channels");
  const int64_t groups = node.get_int("num_groups");
  if (groups < 1 || channels % groups != 0) throw Refusal("its groups do not divide its channels");
  Ints group_of = iota(channels);
  for (int64_t& channel : group_of) channel /= channels / groups;
  for (const size_t i : {1, 2}) node.set_input(i, build.gather(node.input(i), build.ints(group_of)));
}

void keep_hamming_coefficients(Node& node, Builder& /*build*/) {
  node.set_attribute({"alpha", old_hamming_alpha});
  node.set_attribute({"beta", old_hamming_beta});
}

// An opset that ONNX Runtime does not load at all is meant for something else. Version 1.24 stops at opset 25, and
// later ones have a kernel for LpNormalization again.
void refuse_lost_kernel(Node& node, Builder& build) {
  if (build.opset() > (node.op() == Op::LpNormalization ? 25 : eval::newest_runtime_opset)) return;
  throw Refusal("ONNX Runtime cannot run this operator from opset 22 on; choose 21 or lower");
}

}  // namespace

// Until opset 10 the mask has the type of the data, and until 12 runtimes disagree on what it holds.
void drop_mask(Node& node, Builder& /*build*/) {
  if (node.outputs().size() < 2) return;
  if (node.output(1) && !node.output(1)->uses().empty())
    throw Refusal("its mask output is used, and has another meaning in that opset");
  node.erase_output(1);
}

const std::vector<OperatorChange>& upgrades() {
  using enum Op;
  static const std::vector<OperatorChange> changes = {
      {4, {Concat}, [](Node& node, Builder&) { node.set_attribute({"axis", node.get_int("axis", 1)}); }},
      {5, {Reshape}, [](Node& node, Builder& build) { list_to_input(node, "shape", 1, build); }},
      {6, {Selu}, keep_selu_constants},
      {7, {Add, And, Div, Equal, Greater, Less, Mul, Or, Pow, Sub, Xor}, broadcast_like_numpy},
      {7, {Gemm}, erasing("broadcast")},
      {7, {GRU, LSTM, RNN}, erasing("output_sequence")},
      {7, {BatchNormalization, Dropout}, require_test_mode},
      {7, {PRelu}, slope_per_channel},
      {9, {Scan}, [](Node&, Builder&) { throw Refusal("Scan lost its batch axis in opset 9"); }},
      {9, {Upsample}, scales_to_input},
      {10, {Dropout}, drop_mask},
      {10, {Slice}, slice_operands_to_inputs},
      {10, {TopK}, k_to_input},
      {10, {Upsample}, upsample_to_resize},
      {11, {Clip}, clip_bounds_to_inputs},
      {11, {Pad}, pads_to_inputs},
      {11, {Resize}, spell_out_resize},
      {11, {Scatter}, [](Node& node, Builder&) { node.set_op(ScatterElements); }},
      {12, {Dropout}, ratio_to_input},
      {13, {ReduceSum, Squeeze, Unsqueeze}, axes_to_input},
      {13, {Split}, [](Node& node, Builder& build) { list_to_input(node, "split", 1, build); }},
      {13, {Hardmax, LogSoftmax, Softmax}, flatten_around},
      {13, {Resize}, replace_tf_half_pixel},
      {13, {Resize}, omit_empty_resize_operands},
      {14, {BatchNormalization}, require_one_output},
      {16,
       {RoiAlign},
       [](Node& node, Builder&) { node.set_attribute({"coordinate_transformation_mode", "output_half_pixel"}); }},
      {18, later_reductions, axes_to_input},
      {18, {Split}, count_parts},
      {19, {AveragePool}, keep_average_pool_divisor},
      {20, {DFT}, dft_axis_to_input},
      {20, {GridSample}, use_new_sampling_mode},
      {21, {GroupNormalization}, scale_per_channel},
      {22,
       {Bernoulli, GlobalLpPool, LpNormalization, MaxRoiPool, Multinomial, RandomNormal, RandomNormalLike,
        RandomUniform, RandomUniformLike, RoiAlign},
       refuse_lost_kernel},
      {29, {HammingWindow}, keep_hamming_coefficients},
  };
  return changes;
}

}  // namespace onnxcut
