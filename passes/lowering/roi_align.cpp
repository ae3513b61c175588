// RoiAlign and PyramidRoiAlign as Gathers or as matrix products.
#include <algorithm>
#include <cmath>

#include "lowering/atlas.h"
#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "tail/annotations.h"
#include "tail/standard.h"

namespace onnxcut::lowering {
namespace {

using tail::PyramidRoiAlign;

/// With more samples across a bin, the Gathers would be too many.
constexpr int64_t most_gathered_samples = 4;
/// Boxes go through the first MatMul in groups, so that its result stays below this many elements.
constexpr int64_t most_elements = int64_t{32} << 20;
/// Fetching a page of the atlas takes about as long as multiplying this many rows by it.
constexpr int64_t rows_per_fetch = 100;

/// The boxes along one axis of the feature map, in cells.
struct Axis {
  Value* start;   ///< [boxes, 1]
  Value* length;  ///< [boxes, 1]
  Value* bin;     ///< [boxes, 1]: the length of one bin.
  int64_t bins;
  int64_t cells;
};

Axis axis_of_boxes(Builder& build, const Node& node, Value* boxes, bool vertical) {
  const bool half_pixel = is_half_pixel(node);
  boxes = build.cast(boxes, DType::Float32);
  if (const float scale = node.get_float("spatial_scale"); scale != 1) boxes = build.with(Op::Mul, boxes, scale);
  if (half_pixel) boxes = build.with(Op::Sub, boxes, 0.5);
  const int64_t first = vertical ? 1 : 0, bins = node.get_int(vertical ? "output_height" : "output_width");
  Value* start = columns(build, boxes, first, first + 1);
  Value* length = build.op(Op::Sub, {columns(build, boxes, first + 2, first + 3), start});
  if (!half_pixel) length = build.with(Op::Max, length, 1);
  return {start, length, build.with(Op::Div, length, static_cast<double>(bins)), bins,
          PyramidRoiAlign::of(node).stacked_sizes()[vertical ? 2 : 3]};
}

Value* floats(Builder& build, const Ints& shape, const Ints& values) {
  return build.constant(Tensor::from_ints(DType::Float32, shape, values));
}

/// [boxes, bins]
Value* bin_starts(Builder& build, const Axis& axis) {
  return build.op(Op::Add, {axis.start, build.op(Op::Mul, {floats(build, {1, axis.bins}, iota(axis.bins)), axis.bin})});
}

/// One of the two cells that a sample lies between, and its share; both are [boxes, bins].
struct Tap {
  Value* cell;
  Value* weight;
};

std::vector<Tap> taps_of(Builder& build, const Axis& axis, int64_t samples) {
  const auto last = static_cast<double>(axis.cells - 1);
  Value* starts = bin_starts(build, axis);
  std::vector<Tap> taps;
  for (int64_t i = 0; i < samples; ++i) {
    Value* offset = build.with(Op::Mul, axis.bin, static_cast<double>(i) + 0.5);
    Value* at = build.op(Op::Add, {starts, build.with(Op::Div, offset, static_cast<double>(samples))});
    // A sample counts as zero once it is more than one cell outside.
    Value* is_inside = build.op(Op::Equal, {at, build.clip(at, -1, last + 1)});
    Value* inside = build.cast(is_inside, DType::Float32);
    // An infinite box makes NaN, which would become an index out of range.
    at = build.clip(build.where(is_inside, at, build.scalar(DType::Float32, 0)), 0, last);
    Value* low = build.op(Op::Floor, {at});
    Value* high_weight = build.op(Op::Mul, {build.op(Op::Sub, {at, low}), inside});
    taps.push_back({build.cast(low, DType::Int32), build.op(Op::Sub, {inside, high_weight})});
    taps.push_back({build.cast(build.op(Op::Ceil, {at}), DType::Int32), high_weight});
  }
  return taps;
}

/// Reads each corner of each sample from the features, as rows of channels.
Value* by_gathers(Builder& build, const Node& node, int64_t samples, bool is_maximum) {
  const PyramidRoiAlign pyramid = PyramidRoiAlign::of(node);
  Value* features = build.cast(stacked(build, pyramid), DType::Float32);
  const Axis y = axis_of_boxes(build, node, pyramid.boxes, true), x = axis_of_boxes(build, node, pyramid.boxes, false);
  const int64_t boxes = size_of(pyramid.boxes, 0), channels = size_of(features, 1);
  Value* cells = build.reshape(build.transpose(features, {0, 2, 3, 1}), {-1, channels});
  Value* images = build.reshape(build.cast(pyramid.batch_indices, DType::Int32), {boxes, 1});
  Value* first_rows = build.with(Op::Mul, images, static_cast<double>(y.cells));
  const std::vector<Tap> across = taps_of(build, x, samples);
  const auto outer = [&](Op op, Value* down, Value* along) {
    return build.op(op, {build.reshape(down, {boxes, y.bins, 1}), build.reshape(along, {boxes, 1, x.bins})});
  };

  Value* pooled = nullptr;
  for (const Tap& row : taps_of(build, y, samples)) {
    Value* row_start = build.with(Op::Mul, build.op(Op::Add, {first_rows, row.cell}), static_cast<double>(x.cells));
    Value* share = is_maximum ? row.weight : build.with(Op::Div, row.weight, static_cast<double>(samples * samples));
    for (const Tap& column : across) {
      Value* values = build.gather(cells, build.reshape(outer(Op::Add, row_start, column.cell), {-1}));
      Value* term = build.op(Op::Mul, {values, build.reshape(outer(Op::Mul, share, column.weight), {-1, 1})});
      pooled = pooled ? build.op(is_maximum ? Op::Max : Op::Add, {pooled, term}) : term;
    }
  }
  return build.transpose(build.reshape(pooled, {boxes, y.bins, x.bins, channels}), {0, 3, 1, 2});
}

Value* clamped(Builder& build, Value* x, Value* most) { return build.op(Op::Min, {build.op(Op::Relu, {x}), most}); }

/// [boxes * bins, 1], from [boxes, bins or 1]. onnx2tf's tf_converter transposes operands of rank 3 that broadcast.
Value* by_bin(Builder& build, const Axis& axis, Value* x) {
  return build.reshape(build.expand(x, {size_of(x, 0), axis.bins}), {-1, 1});
}

/// [boxes * bins, n]: how much of each bin's weight falls on the cells up to each of `places` [boxes * bins or 1, n].
/// There are ceil(bin) samples in a bin, evenly spaced and so more than half a cell apart. Those before a cell count in
/// full, and at most two more in part, so no sample need be listed.
Value* adaptive_running_weights(Builder& build, const Axis& axis, Value* places) {
  // samples = ceil(bin), in a form that holds for a whole `bin` even if a converter multiplies by a rounded 1 / bins.
  Value* whole_length = build.op(Op::Ceil, {build.op(Op::Relu, {axis.length})});
  Value* just_under = build.with(Op::Sub, whole_length, 0.5);
  Value* samples = build.op(Op::Ceil, {build.with(Op::Div, just_under, static_cast<double>(axis.bins))});
  Value* divisor = build.with(Op::Max, samples, 1);
  Value* spacing = build.op(Op::Div, {axis.bin, divisor});
  Value* first = build.op(Op::Add, {bin_starts(build, axis), build.with(Op::Mul, spacing, 0.5)});
  // A lone sample may have any step, and a tiny one would overflow float16.
  Value* step = build.with(Op::Max, spacing, 0.5);
  const auto steps_to = [&](int64_t place) {
    return build.op(Op::Div,
                    {build.op(Op::Sub, {build.scalar(DType::Float32, static_cast<double>(place)), first}), step});
  };
  // Samples more than one cell outside count as zero.
  Value* skipped = clamped(build, build.op(Op::Ceil, {steps_to(-1)}), samples);
  Value* end = clamped(build, build.with(Op::Add, build.op(Op::Floor, {steps_to(axis.cells)}), 1), samples);
  first = by_bin(build, axis, build.op(Op::Add, {first, build.op(Op::Mul, {skipped, step})}));
  Value* count = by_bin(build, axis, build.op(Op::Sub, {end, skipped}));
  step = by_bin(build, axis, step);

  Value* distance = build.op(Op::Sub, {places, first});
  Value* before = build.op(Op::Ceil, {clamped(build, build.op(Op::Div, {distance, step}), count)});
  Value* left = build.op(Op::Sub, {count, before});
  // Runtimes fuse a Relu with the Sub before it.
  const auto excess = [&](Value* a, Value* b) { return build.op(Op::Relu, {build.op(Op::Sub, {a, b})}); };
  Value* part = excess(build.with(Op::Add, distance, 1), build.op(Op::Mul, {before, step}));
  Value* next = build.op(Op::Min, {excess(part, step), excess(left, build.scalar(DType::Float32, 1))});
  Value* parts = build.op(Op::Add, {build.op(Op::Min, {part, left}), next});
  return build.op(Op::Div, {build.op(Op::Add, {before, parts}), by_bin(build, axis, divisor)});
}

/// As `adaptive_running_weights`, for a fixed number of samples.
Value* fixed_running_weights(Builder& build, const Axis& axis, Value* places, int64_t samples) {
  Value* past_cell = build.with(Op::Add, places, 0.5);
  Value* total = nullptr;
  for (const Tap& tap : taps_of(build, axis, samples)) {
    Value* cell = build.reshape(build.cast(tap.cell, DType::Float32), {-1, 1});
    Value* reached = build.cast(build.op(Op::Greater, {past_cell, cell}), DType::Float32);
    Value* weight = build.op(Op::Mul, {reached, build.reshape(tap.weight, {-1, 1})});
    total = total ? build.op(Op::Add, {total, weight}) : weight;
  }
  return build.with(Op::Div, total, static_cast<double>(samples));
}

/// [boxes, bins, cells of a page]. The stack's padding repeats a map's edge, so its weight goes to that edge.
Value* weights_of(Builder& build, const Axis& axis, int64_t samples, const Atlas& atlas,
                  Atlas::Span Atlas::Map::* along, Value* batch_indices) {
  const int64_t before_all = -3, after_all = axis.cells + 1;
  Ints table;
  for (const Atlas::Map& map : atlas.maps) {
    const Atlas::Span& span = map.*along;
    for (int64_t i = -1 - span.in_page; i < axis.cells - span.in_page; ++i)
      table.push_back(i < 0 ? before_all : i + 1 < span.length ? span.in_stack + i : after_all);
  }
  Value* places = floats(build, {std::ssize(atlas.maps), axis.cells + 1}, table);
  if (atlas.maps.size() > 1)
    places = build.gather(places, build.reshape(by_bin(build, axis, build.reshape(batch_indices, {-1, 1})), {-1}));
  Value* running =
      samples > 0 ? fixed_running_weights(build, axis, places, samples) : adaptive_running_weights(build, axis, places);
  Value* weights =
      build.op(Op::Sub, {columns(build, running, 1, axis.cells + 1), columns(build, running, 0, axis.cells)});
  return build.reshape(weights, {-1, axis.bins, axis.cells});
}

/// [pages, width, (channels + 1) * height]. 0 * NaN and 0 * inf would spread NaN to every box. So non-finite cells are
/// zeroed, and a further channel is 1 for those.
Value* finite_columns(Builder& build, const Atlas& atlas) {
  const Ints sizes = atlas.pages->sizes().value();
  Value* cells = build.reshape(build.transpose(atlas.pages, {0, 3, 2, 1}), {-1, sizes[1]});
  Value* sums = build.reduce(Op::ReduceSum, cells, {1}, true);
  Value* is_finite = build.with(Op::Equal, build.op(Op::Sub, {sums, sums}), 0);
  cells = build.concat({build.where(is_finite, cells, build.scalar(DType::Float32, 0)),
                        build.cast(build.op(Op::Not, {is_finite}), DType::Float32)},
                       1);
  cells = build.transpose(build.reshape(cells, {sizes[0], sizes[3], sizes[2], -1}), {0, 1, 3, 2});
  return build.reshape(cells, {sizes[0], sizes[3], -1});
}

/// Larger groups need more fillers, and smaller ones fetch more pages.
int64_t best_group_size(const Atlas& atlas, int64_t boxes, int64_t bins) {
  const Ints sizes = atlas.pages->sizes().value();
  const int64_t most = most_elements / (bins * (sizes[1] + 1) * sizes[2]), borders = sizes[0] - 1;
  const auto best = borders > 0 ? std::llround(std::sqrt(rows_per_fetch * boxes / (borders * bins))) : boxes;
  return std::max<int64_t>(1, std::min<int64_t>(best, most));
}

/// Averaging is linear along each axis: pooled = rows' weights x features x columns' weights.
Value* by_products(Builder& build, const Node& node, int64_t samples) {
  const PyramidRoiAlign pyramid = PyramidRoiAlign::of(node);
  const Atlas atlas = atlas_of(build, pyramid);
  const int64_t boxes = size_of(pyramid.boxes, 0), channels = size_of(atlas.pages, 1);
  const Groups groups =
      grouped_by_page(build, atlas, pyramid.batch_indices, best_group_size(atlas, boxes, node.get_int("output_width")));
  const auto picked = [&](Value* x, Value* rows) { return rows ? build.gather(x, rows) : x; };
  Value *corners = picked(pyramid.boxes, groups.boxes), *batch_indices = picked(pyramid.batch_indices, groups.boxes);
  const Axis y = axis_of_boxes(build, node, corners, true), x = axis_of_boxes(build, node, corners, false);
  Value* across = weights_of(build, x, samples, atlas, &Atlas::Map::columns, batch_indices);
  Value* down = build.transpose(weights_of(build, y, samples, atlas, &Atlas::Map::rows, batch_indices), {0, 2, 1});

  Value* pages = finite_columns(build, atlas);
  Values sums;
  for (int64_t group = 0; group * groups.size < size_of(corners, 0); ++group) {
    const int64_t start = group * groups.size, end = std::min(size_of(corners, 0), start + groups.size);
    Value* page = picked(pages, groups.pages ? build.narrow(groups.pages, 0, group, group + 1) : nullptr);
    Value* strips = build.op(Op::MatMul, {build.reshape(build.narrow(across, 0, start, end), {-1, x.cells}),
                                          build.reshape(page, {x.cells, -1})});
    sums.push_back(
        build.op(Op::MatMul, {build.reshape(strips, {end - start, -1, y.cells}), build.narrow(down, 0, start, end)}));
  }
  Value* pooled = build.reshape(picked(build.concat(sums, 0), groups.slots), {boxes, x.bins, -1, y.bins});
  pooled = build.reshape(build.transpose(pooled, {0, 2, 3, 1}), {boxes, channels + 1, -1});
  Value* taint = build.where(build.with(Op::Equal, build.narrow(pooled, 1, channels, channels + 1), 0),
                             build.scalar(DType::Float32, 0), build.scalar(DType::Float32, NAN));
  return build.reshape(build.op(Op::Add, {build.narrow(pooled, 1, 0, channels), taint}),
                       {boxes, channels, y.bins, x.bins});
}

}  // namespace

bool takes_maximum(const Node& roi_align) { return roi_align.get_string("mode") == "max"; }

Replacement roi_align_by_gathers(Node& node, Builder& build) {
  const int64_t samples = node.get_int("sampling_ratio");
  if (samples <= 0 || (samples > most_gathered_samples && !takes_maximum(node))) return no_match;
  return build.cast(by_gathers(build, node, samples, takes_maximum(node)), node.output()->dtype());
}

Replacement roi_align_by_products(Node& node, Builder& build) {
  if (takes_maximum(node) || !inputs_have_elements(node)) return no_match;
  return build.cast(by_products(build, node, node.get_int("sampling_ratio")), node.output()->dtype());
}

// ONNX Runtime gives zeros for an empty box, so we swap it for a small box far outside, which gives zeros too.
Replacement move_empty_boxes_outside(Node& roi_align, Builder& build) {
  Value* boxes = roi_align.input(1);
  const float scale = roi_align.get_float("spatial_scale");
  // Rounding may empty a box, so its size is taken as the operator takes it.
  Value* cells = build.with(Op::Sub, scale == 1 ? boxes : build.with(Op::Mul, boxes, scale), 0.5);
  Value* size = build.op(Op::Sub, {columns(build, cells, 2, 4), columns(build, cells, 0, 2)});
  Value* has_samples = build.with(Op::Greater, build.reduce(Op::ReduceMin, size, {1}, true), 0);
  Value* outside =
      build.constant(Tensor::from_doubles(boxes->dtype(), {4}, {-4 / scale, -4 / scale, -3 / scale, -3 / scale}));
  Node& guarded =
      build.copy(roi_align, {roi_align.input(0), build.where(has_samples, boxes, outside), roi_align.input(2)});
  annotate(guarded, tail::Annotation::NoEmptyBoxes);
  return guarded.output();
}

}  // namespace onnxcut::lowering
