#include "static/loop/canvas.h"

#include <algorithm>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// A cubic kernel reads this far past the border, where the border repeats.
constexpr int64_t cubic_reach = 2;

bool is_cubic(const LoopCanvas& canvas) { return canvas.resize->get_string("mode") == "cubic"; }

// Where Resize reads for these pixels of its result, computed step by step as ONNX Runtime does.
Value* source_coordinates(Builder& build, const Node& resize, Value* pixels, Value* resized, int64_t source_size) {
  const std::string mode = resize.get_string("coordinate_transformation_mode");
  const auto size = static_cast<double>(source_size);
  if (mode == "align_corners") {
    Value* steps = build.with(Op::Max, build.with(Op::Sub, resized, 1), 1);
    return build.op(Op::Div, {build.with(Op::Mul, pixels, size - 1), steps});
  }
  Value* scale = build.with(Op::Div, resized, size);
  if (mode == "asymmetric") return build.op(Op::Div, {pixels, scale});
  Value* centred = build.with(Op::Sub, build.op(Op::Div, {build.with(Op::Add, pixels, 0.5), scale}), 0.5);
  if (mode == "half_pixel") return centred;
  if (mode != "pytorch_half_pixel") throw Unsupported(cat("it resizes in the mode ", quote(mode)));
  return build.where(build.with(Op::Greater, resized, 1), centred, build.scalar(DType::Float32, 0));
}

Value* linear_weights(Builder& build, Value* coordinates, Value* is_inside, int64_t source_size) {
  coordinates = build.clip(coordinates, 0, static_cast<double>(source_size - 1));
  if (is_inside) coordinates = build.where(is_inside, coordinates, build.scalar(DType::Float32, -1));
  Value* distance =
      build.op(Op::Abs, {build.op(Op::Sub, {build.unsqueeze(coordinates, {2}), arange(build, source_size)})});
  return build.op(Op::Relu, {build.op(Op::Sub, {build.scalar(DType::Float32, 1), distance})});
}

// Keys' kernel: each of the four taps is a cubic polynomial of the coordinate's fraction.
Value* cubic_taps(Builder& build, const Node& resize, Value* fraction) {
  const double a = resize.get_float("cubic_coeff_a");
  const std::array<std::vector<double>, 4> by_power = {
      {{a, a + 2, -a - 2, -a}, {-2 * a, -a - 3, 2 * a + 3, a}, {a, 0, -a, 0}, {0, 1, 0, 0}}};
  Value* taps = nullptr;
  for (const std::vector<double>& coefficients : by_power) {
    Value* term = build.constant(Tensor::from_doubles(DType::Float32, {4}, coefficients));
    taps = taps ? build.op(Op::Add, {build.op(Op::Mul, {taps, fraction}), term}) : term;
  }
  return taps;
}

Value* cubic_weights(Builder& build, const Node& resize, Value* coordinates, Value* is_inside, int64_t source_size) {
  coordinates = build.unsqueeze(coordinates, {2});
  Value* whole = build.op(Op::Floor, {coordinates});
  Value* taps = cubic_taps(build, resize, build.op(Op::Sub, {coordinates, whole}));
  if (is_inside) taps = build.where(build.unsqueeze(is_inside, {2}), taps, build.scalar(DType::Float32, 0));
  Value* places = build.op(Op::Add, {build.cast(whole, DType::Int64), build.ints({1, 2, 3, 4})});
  Ints shape = places->sizes().value();
  shape.back() = source_size + 2 * cubic_reach;
  return build.op(Op::ScatterElements, {build.filled(DType::Float32, shape, 0), places, taps}, {{"axis", 2}});
}

// [iterations, count]: where the extent's first pixels read the source, and whether they do; null where all do.
std::pair<Value*, Value*> readings(Builder& build, const LoopCanvas& canvas, size_t axis, int64_t count) {
  const Extent& extent = canvas.extents.at(axis);
  const Ints source = canvas.source->sizes().value();
  Value* pixels = extent.picks ? extent.picks : arange(build, count);
  Value* is_inside = extent.high ? build.op(Op::Less, {pixels, extent.high}) : nullptr;
  if (extent.low)
    is_inside = build.op(Op::And, {is_inside, build.op(Op::Greater, {build.with(Op::Add, pixels, 0.5), extent.low})});
  // An iteration that is only padding may have resized to nothing.
  Value* resized = build.with(Op::Max, extent.resized, 1);
  if (extent.origin) pixels = build.op(Op::Sub, {pixels, extent.origin});
  if (is_cubic(canvas) || !is_inside)
    pixels = build.op(Op::Min, {build.with(Op::Max, pixels, 0), build.with(Op::Sub, resized, 1)});
  Value* coordinates =
      build.expand(source_coordinates(build, *canvas.resize, pixels, resized, source[axis + 2]), {source[0], count});
  return {coordinates, is_inside};
}

// [iterations, 1, count, source size]: how much each of the extent's first pixels takes from each pixel of the source.
Value* weights(Builder& build, const LoopCanvas& canvas, size_t axis, int64_t count) {
  const Ints source = canvas.source->sizes().value();
  const auto [coordinates, is_inside] = readings(build, canvas, axis, count);
  return build.unsqueeze(is_cubic(canvas)
                             ? cubic_weights(build, *canvas.resize, coordinates, is_inside, source[axis + 2])
                             : linear_weights(build, coordinates, is_inside, source[axis + 2]),
                         {1});
}

Value* bordered(Builder& build, const LoopCanvas& canvas) {
  const int64_t reach = is_cubic(canvas) ? cubic_reach : 0;
  return build.pad(canvas.source, {0, 0, reach, reach, 0, 0, reach, reach}, "edge");
}

// [iterations, planes, source height, width]: resized along the width alone.
Value* widened(Builder& build, const LoopCanvas& canvas, int64_t width) {
  return build.op(Op::MatMul,
                  {bordered(build, canvas), build.transpose(weights(build, canvas, 1, width), {0, 1, 3, 2})});
}

// Resizes axis 2 of [iterations, planes, rows, columns]. Each row of the result reads only the rows under its kernel,
// since a MatMul would spread NaN and infinity through its weights of zero.
Value* resized_rows(Builder& build, const LoopCanvas& canvas, Value* x, size_t axis, int64_t count) {
  const Ints sizes = x->sizes().value();
  const auto last = static_cast<double>(sizes[2] - 1);
  auto [coordinates, is_inside] = readings(build, canvas, axis, count);
  if (!is_cubic(canvas)) coordinates = build.clip(coordinates, 0, last);
  Value* whole = build.op(Op::Floor, {coordinates});
  Value* fraction = build.op(Op::Sub, {coordinates, whole});
  Values taps;
  if (is_cubic(canvas)) {
    taps = build.split(cubic_taps(build, *canvas.resize, build.unsqueeze(fraction, {2})), 2, Ints(4, 1));
  } else {
    // At the border both taps read one row, and a weight of zero would make NaN of infinity.
    Value* second = build.where(build.with(Op::Less, whole, last), fraction, build.scalar(DType::Float32, 0.5));
    taps = {build.op(Op::Sub, {build.scalar(DType::Float32, 1), second}), second};
  }
  // A row of zeros after each plane stands for all that lies outside.
  Value* rows = build.reshape(build.pad(x, {0, 0, 0, 0, 0, 0, 1, 0}), {-1, sizes[3]});
  Value* starts =
      build.with(Op::Mul, build.reshape(build.range(sizes[0] * sizes[1]), {sizes[0], sizes[1], 1}), last + 2);
  Value* sum = nullptr;
  for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
    const int64_t offset = is_cubic(canvas) ? tap - 1 : tap;
    Value* row = build.clip(build.with(Op::Add, whole, static_cast<double>(offset)), 0, last);
    if (is_inside) row = build.where(is_inside, row, build.scalar(DType::Float32, last + 1));
    Value* places = build.op(Op::Add, {starts, build.unsqueeze(build.cast(row, DType::Int64), {1})});
    Value* term = build.op(Op::Mul, {build.gather(rows, places), build.reshape(taps[tap], {sizes[0], 1, count, 1})});
    sum = sum ? build.op(Op::Add, {sum, term}) : term;
  }
  return sum;
}

int64_t capacity_of(const Extent& extent) {
  constexpr double longest = 1 << 16;
  if (!(extent.most <= longest)) throw Unsupported("nothing in the graph bounds the size that it resizes to");
  return std::max<int64_t>(static_cast<int64_t>(extent.most), 1);
}

// [iterations, planes, height]. Past its own size an image repeats its last row and column, which lose every tie.
Value* row_maxima(Builder& build, const LoopCanvas& canvas) {
  const auto is_whole = [](const Extent& extent) {
    return !extent.origin && !extent.high && extent.length == extent.resized;
  };
  if (!std::ranges::all_of(canvas.extents, is_whole))
    throw Unsupported("it looks for the maximum of an image that was cropped or padded");
  const int64_t height = capacity_of(canvas.extents[0]);
  const int64_t width = capacity_of(canvas.extents[1]);
  const Ints source = canvas.source->sizes().value();
  Value* wide = widened(build, canvas, width);
  Value* row_weights = weights(build, canvas, 0, height);
  // All images at full size would not fit in memory, so they are painted a few at a time.
  constexpr int64_t most_pixels_at_once = 1 << 26;
  const int64_t at_once = std::max<int64_t>(most_pixels_at_once / (source[1] * height * width), 1);
  Values maxima;
  for (int64_t first = 0; first < source[0]; first += at_once) {
    const int64_t end = std::min(first + at_once, source[0]);
    Value* images = build.op(Op::MatMul, {build.narrow(row_weights, 0, first, end), build.narrow(wide, 0, first, end)});
    maxima.push_back(build.reduce(Op::ReduceMax, images, {3}, false));
  }
  return build.concat(maxima, 0);
}

Value* arg_max(Builder& build, Value* x) { return build.op(Op::ArgMax, {x}, {{"axis", 2}, {"keepdims", 0}}); }

}  // namespace

Extent cropped(Builder& build, Extent extent, Value* start, Value* end) {
  const auto bound = [&](Value* given) {
    if (range_of(given).low < 0) {
      Value* from_end = build.with(Op::Max, build.op(Op::Add, {given, extent.length}), 0);
      given = build.where(build.with(Op::Less, given, 0), from_end, given);
    }
    return build.op(Op::Min, {given, extent.length});
  };
  if (range_of(end).low >= 0) extent.most = std::min(extent.most, range_of(end).high);
  Value* last = bound(end);
  if (range_of(start).low != 0 || range_of(start).high != 0) {
    Value* first = bound(start);
    last = build.with(Op::Max, build.op(Op::Sub, {last, first}), 0);
    extent.origin = extent.origin ? build.op(Op::Sub, {extent.origin, first}) : build.op(Op::Neg, {first});
    for (Value** edge : {&extent.low, &extent.high}) {
      if (*edge) *edge = build.op(Op::Sub, {*edge, first});
    }
  }
  extent.length = last;
  return extent;
}

Extent surrounded(Builder& build, Extent extent, Value* before, Value* after) {
  extent.high = extent.high ? build.op(Op::Min, {extent.high, extent.length}) : extent.length;
  if (before) {
    extent.low = extent.low ? build.op(Op::Add, {build.with(Op::Max, extent.low, 0), before}) : before;
    extent.high = build.op(Op::Add, {extent.high, before});
    extent.origin = extent.origin ? build.op(Op::Add, {extent.origin, before}) : before;
  }
  for (Value* zeros : {before, after}) {
    if (!zeros) continue;
    extent.length = build.op(Op::Add, {extent.length, zeros});
    extent.most += range_of(zeros).high;
  }
  return extent;
}

Value* paint(Builder& build, const LoopCanvas& canvas, int64_t height, int64_t width) {
  Value* columns = resized_rows(build, canvas, build.transpose(canvas.source, {0, 1, 3, 2}), 1, width);
  return resized_rows(build, canvas, build.transpose(columns, {0, 1, 3, 2}), 0, height);
}

Value* sample(Builder& build, const LoopCanvas& canvas) {
  const int64_t count = canvas.extents[0].picks->sizes().value()[1];
  Value* rows = build.op(Op::MatMul, {weights(build, canvas, 0, count), bordered(build, canvas)});
  return build.reduce(Op::ReduceSum, build.op(Op::Mul, {rows, weights(build, canvas, 1, count)}), {3}, false);
}

Value* maximum(Builder& build, const LoopCanvas& canvas) {
  return build.reduce(Op::ReduceMax, row_maxima(build, canvas), {2}, false);
}

Value* first_maximum(Builder& build, const LoopCanvas& canvas) {
  const auto& [rows, columns] = canvas.extents;
  const Ints source = canvas.source->sizes().value();
  const int64_t width = capacity_of(columns);
  const auto within = [&](Value* place, const Extent& extent) {
    return build.op(Op::Min, {build.cast(place, DType::Float32), build.with(Op::Sub, extent.length, 1)});
  };
  Value* y = within(arg_max(build, row_maxima(build, canvas)), rows);

  LoopCanvas best_rows = canvas;
  best_rows.extents[0].picks = y;
  Value* one_each = build.reshape(weights(build, best_rows, 0, source[1]), {source[0], source[1], 1, -1});
  Value* x = within(arg_max(build, build.reshape(build.op(Op::MatMul, {one_each, widened(build, canvas, width)}),
                                                 {source[0], source[1], width})),
                    columns);
  const auto integer = [&build](Value* number) { return build.cast(number, DType::Int64); };
  return build.op(Op::Add, {build.op(Op::Mul, {integer(y), integer(columns.length)}), integer(x)});
}

}  // namespace onnxcut
