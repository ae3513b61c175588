// TensorFlow's crop_and_resize, which tf2onnx writes as one Resize for each box.
#include "static/loop/iterations.h"

namespace onnxcut {
namespace {

/// One pixel along an axis that each pixel of each crop reads.
struct Tap {
  Value* place;
  Value* weight = nullptr;  ///< Null for 1.
};

// [boxes, count]: where the crops' pixels lie in an image of this size, computed step by step as ONNX Runtime does.
Value* coordinates(Builder& build, Value* start, Value* end, int64_t count, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  if (count == 1) return build.with(Op::Mul, build.with(Op::Mul, build.op(Op::Add, {start, end}), 0.5), last);
  Value* steps = build.with(Op::Mul, build.op(Op::Mul, {arange(build, count), build.op(Op::Sub, {end, start})}), last);
  return build.op(Op::Add,
                  {build.with(Op::Mul, start, last), build.with(Op::Div, steps, static_cast<double>(count - 1))});
}

Value* nearest(Builder& build, Value* x, const std::string& rounding) {
  if (rounding == "floor" || rounding == "ceil") return build.op(rounding == "floor" ? Op::Floor : Op::Ceil, {x});
  if (rounding == "round_prefer_ceil") return build.op(Op::Floor, {build.with(Op::Add, x, 0.5)});
  return build.op(Op::Ceil, {build.with(Op::Sub, x, 0.5)});
}

std::vector<Tap> taps_at(Builder& build, const Node& resize, Value* x, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  // The comparison also takes NaN to 0, which is then a valid index.
  x = build.with(Op::Min, build.where(build.with(Op::Greater, x, 0), x, build.scalar(DType::Float32, 0)), last);
  if (resize.get_string("mode") == "nearest") return {{nearest(build, x, resize.get_string("nearest_mode"))}};
  Value* before = build.op(Op::Floor, {x});
  Value* fraction = build.op(Op::Sub, {x, before});
  return {{before, build.op(Op::Sub, {build.scalar(DType::Float32, 1), fraction})},
          {build.with(Op::Min, build.with(Op::Add, before, 1), last), fraction}};
}

}  // namespace

std::pair<Value*, Value*> Iterations::images_behind(Value* image) {
  const Node* node = image->producer();
  if (!varies(image)) return {padder_.materialize(padder_.padded(image)), nullptr};
  if (node && node->op() == Op::Transpose && permutation_of(*node).value().at(0) == 0) {
    const auto [images, picks] = images_behind(node->input(0));
    return {padder_.copy(*node, {images}).output(), picks};
  }
  // A copy of the whole image for each box would take far more memory than the crops.
  if (node && node->op() == Op::Gather && !varies(node->input(0)) && axis_of(*node) == 0 &&
      node->input(1)->rank() == 1) {
    Padded images = padder_.input(*node, 0);
    Padded picks = Padder::whole(padder_.reshape(stack(node->input(1)), {iterations_.size}));
    picks.axes[0] = iterations_;
    Value* slots = padder_.cast(slots_in(padder_, images, 0, picks), DType::Int64);
    // Whatever was picked, a single image is the one.
    return {padder_.materialize(images), images.axes[0].size == 1 ? nullptr : slots};
  }
  return {padder_.squeeze(stack(image), {1}), padder_.range(iterations_.size)};
}

Value* Iterations::crop_and_resize(const Node& node) {
  const Ints source = needed(node.input(0)->sizes(), "the size of its image");
  const Ints crop = needed(node.output()->sizes(), "the size of its crop");
  const auto is_whole = [&](int64_t axis) {
    const ValueRange start = range_of(element(node.input(1), axis)), end = range_of(element(node.input(1), axis + 4));
    return source[axis] == crop[axis] && start.low == 0 && start.high == 0 && end.low == 1 && end.high == 1;
  };
  // Along an axis that keeps its size, ONNX Runtime ignores the box and the standard does not. Unrolling suits both.
  if (source.size() != 4 || source[0] != 1 || node.input(0)->dtype() != DType::Float32 || node.attribute("axes") ||
      node.get_string("mode") == "cubic" || node.get_int("antialias") != 0 || !resize_operands_of(node).sizes ||
      !is_whole(0) || !is_whole(1) || source[2] == crop[2] || source[3] == crop[3]) {
    throw Unsupported("only a linear or nearest crop of one image can run for all iterations at once");
  }
  const int64_t boxes = iterations_.size;
  std::array<std::vector<Tap>, 2> taps;
  Value* is_outside = nullptr;
  for (const int64_t axis : {2, 3}) {
    Value* x =
        coordinates(padder_, element(node.input(1), axis), element(node.input(1), axis + 4), crop[axis], source[axis]);
    x = padder_.reshape(padder_.expand(x, {boxes, crop[axis]}),
                        {boxes, axis == 2 ? crop[2] : 1, axis == 3 ? crop[3] : 1});
    taps.at(axis - 2) = taps_at(padder_, node, x, source[axis]);
    Value* beyond = padder_.op(
        Op::Or, {padder_.with(Op::Less, x, 0), padder_.with(Op::Greater, x, static_cast<double>(source[axis] - 1))});
    is_outside = is_outside ? padder_.op(Op::Or, {is_outside, beyond}) : beyond;
  }
  const auto [images, picks] = images_behind(node.input(0));
  Value* pixels = padder_.reshape(padder_.transpose(images, {0, 2, 3, 1}), {-1, source[1]});
  Value* sum = nullptr;
  for (const Tap& row : taps[0]) {
    Value* line = padder_.cast(row.place, DType::Int64);
    if (picks)
      line = padder_.op(
          Op::Add, {line, padder_.reshape(padder_.op(Op::Mul, {picks, padder_.scalar_int(source[2])}), {boxes, 1, 1})});
    line = padder_.op(Op::Mul, {line, padder_.scalar_int(source[3])});
    for (const Tap& column : taps[1]) {
      Value* term = padder_.gather(pixels, padder_.op(Op::Add, {line, padder_.cast(column.place, DType::Int64)}));
      if (row.weight)
        term = padder_.op(Op::Mul, {term, padder_.unsqueeze(padder_.op(Op::Mul, {row.weight, column.weight}), {3})});
      sum = sum ? padder_.op(Op::Add, {sum, term}) : term;
    }
  }
  Value* fill = padder_.scalar(DType::Float32, node.get_float("extrapolation_value"));
  return padder_.transpose(padder_.where(padder_.unsqueeze(is_outside, {3}), fill, sum), {0, 3, 1, 2});
}

}  // namespace onnxcut
