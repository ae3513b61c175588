#include "edit/interface/letterbox.h"

#include <algorithm>

#include "edit/interface/wrap.h"
#include "onnxcut/base/remedy.h"

namespace onnxcut {
namespace {

/// Where the image lies on the canvas. Each is [2]: y, then x.
struct Placement {
  Value* image_size;  ///< float32
  Value* offset;      ///< int64
  Value* size;        ///< int64
  Value* gain;        ///< float32: pixels of the canvas for each of the image's.
};

/// The frameworks compute in double, and the last bit decides a size where the exact one is a half or a whole.
Placement place(Builder& build, Value* image_size, const Canvas& canvas, bool is_centered) {
  using enum Op;
  const Ints whole{canvas.height, canvas.width};
  Value* given = build.cast(image_size, DType::Float64);
  Value* ratios = build.op(Div, {build.constant(Tensor::from_ints(DType::Float64, {2}, whole)), given});
  Value* ratio = build.minimum(ratios, build.gather(ratios, build.ints({1, 0})));
  Value* scaled = build.op(Mul, {given, ratio});
  scaled = build.maximum(is_centered ? build.op(Round, {scaled}) : scaled, build.scalar(DType::Float64, 1));
  Value* size = build.cast(scaled, DType::Int64);
  return {.image_size = build.cast(image_size, DType::Float32),
          .offset = is_centered ? build.with(Div, build.op(Sub, {build.ints(whole), size}), 2) : build.ints({0, 0}),
          .size = size,
          .gain = build.cast(is_centered ? build.op(Div, {scaled, given}) : ratio, DType::Float32)};
}

/// From uint8 [batch, height, width, channels] to float32 [batch, channels, height, width] of the canvas's size.
Value* paint(Builder& build, Value* image, const Canvas& canvas, const Placement& placement, double fill) {
  Value* planes = build.cast(build.transpose(image, {0, 3, 1, 2}), DType::Float32);
  Value* batch = build.narrow(build.op(Op::Shape, {image}), 0, 0, 1);
  Value* sizes = build.concat({batch, build.ints({canvas.channels}), placement.size}, 0);
  Value* unused = build.opset() < 13 ? build.filled(DType::Float32, {0}, 0) : nullptr;
  Value* resized = build.op(Op::Resize, {planes, unused, unused, sizes}, {{"mode", std::string("linear")}});

  Value* none = build.ints({0, 0});
  Value* end = build.op(Op::Add, {placement.offset, placement.size});
  Value* rest = build.op(Op::Sub, {build.ints({canvas.height, canvas.width}), end});
  Value* pads = build.concat({none, placement.offset, none, rest}, 0);
  Value* painted = build.op(Op::Pad, {resized, pads, build.scalar(DType::Float32, fill)});
  // Inference cannot see that the sizes add up.
  const int64_t images = image->shape()->front().constant().value_or(-1);
  return build.reshape(painted, {images, canvas.channels, canvas.height, canvas.width});
}

/// For each column, the entry of `pair` that `letters` names for it, y's first; `otherwise` for any other letter.
Value* for_columns(Builder& build, Value* pair, const std::string& columns, std::string_view letters,
                   double otherwise) {
  Ints places;
  for (const char letter : columns) {
    const size_t place = letters.find(letter);
    places.push_back(place == std::string_view::npos ? 2 : static_cast<int64_t>(place % 2));
  }
  Value* choices = build.concat({build.cast(pair, DType::Float32), build.filled(DType::Float32, {1}, otherwise)}, 0);
  return build.gather(choices, build.ints(places));
}

Value* map_back(Builder& build, Value* rows, const Coordinates& what, const Placement& placement) {
  using enum Op;
  const std::string& columns = what.columns;
  Value* zero = build.scalar(DType::Float32, 0);
  Value* moved = build.op(Sub, {rows, for_columns(build, placement.offset, columns, "yx", 0)});
  moved = build.op(Div, {moved, for_columns(build, placement.gain, columns, "yxhw", 1)});
  if (!what.is_clipped) {
    // Rows of zeros are padding, and stay so. Clipping sees to that itself.
    Value* magnitude = build.reduce(ReduceMax, build.op(Abs, {rows}), {rows->rank().value() - 1}, true);
    return build.where(build.op(Equal, {magnitude, zero}), zero, moved);
  }
  Value* limits = for_columns(build, placement.image_size, columns, "yx", 0);
  Value* clipped = build.minimum(build.maximum(moved, zero), limits);
  if (columns.find('.') == std::string::npos) return clipped;
  Ints is_point;
  for (const char letter : columns) is_point.push_back(letter == '.' ? 0 : 1);
  return build.where(build.constant(Tensor::from_ints(DType::Bool, {std::ssize(columns)}, is_point)), clipped, rows);
}

/// Samples, linearly along one axis, as many points as there are: evenly from `start` on, over the share `length`.
Value* stretch(Builder& build, Value* map, int64_t axis, Value* start, Value* length) {
  using enum Op;
  const int64_t count = map->shape()->at(axis).constant().value();
  const auto last = static_cast<double>(count - 1);
  Value* centres = build.with(Add, build.cast(build.range(count), DType::Float32), 0.5);
  Value* places = build.op(Add, {build.op(Mul, {centres, length}), build.with(Mul, start, last + 1)});
  places = build.clip(build.with(Sub, places, 0.5), 0, last);
  Value* floor = build.op(Floor, {places});
  const auto at = [&](Value* index) { return build.gather(map, build.cast(index, DType::Int64), axis); };
  Value *low = at(floor), *high = at(build.op(Ceil, {places}));
  Ints along(map->rank().value() - axis, 1);
  along[0] = count;
  Value* weights = build.reshape(build.op(Sub, {places, floor}), along);
  return build.op(Add, {low, build.op(Mul, {build.op(Sub, {high, low}), weights})});
}

Value* crop_to_image(Builder& build, Value* map, int64_t height_axis, const Canvas& canvas,
                     const Placement& placement) {
  for (const int64_t side : {0, 1}) {
    const auto share = [&](Value* pair) {
      Value* pixels = build.cast(build.narrow(pair, 0, side, side + 1), DType::Float32);
      return build.with(Op::Div, pixels, static_cast<double>(side == 0 ? canvas.height : canvas.width));
    };
    map = stretch(build, map, height_axis + side, share(placement.offset), share(placement.size));
  }
  return map;
}

/// Integers are rounded.
Value* from_float32(Builder& build, Value* x, DType dtype) {
  return build.cast(is_float(dtype) ? x : build.op(Op::Round, {x}), dtype);
}

void convert_output(Model& model, size_t output, const Convert& convert) {
  wrap_output(model, output, model.graph().ports().at(output).declared, [&convert](Builder& build, Value* old) {
    return from_float32(build, convert(build, build.cast(old, DType::Float32)), old->dtype());
  });
}

}  // namespace

Canvas Canvas::of(Value* input) {
  const int64_t rank = input->rank().value_or(0);
  const auto holds_channels = [&](int64_t axis) {
    const int64_t size = input->shape()->at(axis).constant().value_or(0);
    return size >= 1 && size <= 4;
  };
  if ((rank != 3 && rank != 4) || holds_channels(rank - 3) == holds_channels(rank - 1)) {
    throw RequestError(quote(input->name), " is ", printable(to_string(input->declared)),
                       ", which is no image with up to four channels, either first or last");
  }
  const std::optional<Ints> s = constants({input->shape()->end() - 3, input->shape()->end()});
  if (!s || element_count(*s) == 0) {
    throw Remediable<RequestError>(cat(quote(input->name), " is ", printable(to_string(input->declared)),
                                       ", so the size to letterbox images to is not known"),
                                   "Fix the model's inputs", remedy::FixInputShapes{});
  }
  return holds_channels(rank - 3) ? Canvas{input, true, (*s)[0], (*s)[1], (*s)[2]}
                                  : Canvas{input, false, (*s)[2], (*s)[0], (*s)[1]};
}

Value* letterbox(Model& model, const Canvas& canvas, const Letterboxing& how) {
  const DType dtype = canvas.input->dtype();
  const Ints batch_axis = canvas.input->rank() == 3 ? Ints{0} : Ints{};
  onnxcut::Shape shape{how.height, how.width, canvas.channels};
  if (batch_axis.empty()) shape.insert(shape.begin(), canvas.input->declared.shape->front());

  Placement placement{};
  Value* input = wrap_input(model, canvas.input, {DType::UInt8, shape, {}}, [&](Builder& build, Value* given) {
    given->facts.type = given->declared;
    Value* image = build.unsqueeze(given, batch_axis);
    placement = place(build, build.narrow(build.op(Op::Shape, {image}), 0, 1, 3), canvas, how.is_centered);
    Value* painted = from_float32(build, paint(build, image, canvas, placement, how.fill), dtype);
    return build.squeeze(canvas.has_channels_first ? painted : build.transpose(painted, {0, 2, 3, 1}), batch_axis);
  });
  for (const Coordinates& each : how.coordinates) {
    convert_output(model, each.output, [&](Builder& build, Value* x) { return map_back(build, x, each, placement); });
  }
  for (const Map& each : how.maps) {
    convert_output(model, each.output, [&](Builder& build, Value* x) {
      return crop_to_image(build, x, each.height_axis, canvas, placement);
    });
  }
  return input;
}

}  // namespace onnxcut
