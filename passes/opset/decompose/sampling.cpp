// GridSample and DeformConv, which read an image at computed places.
#include <algorithm>
#include <limits>

#include "opset/decompose/decompose.h"
#include "opset/decompose/extent.h"
#include "opset/expand.h"
#include "tensor/movement.h"

namespace onnxcut::decompose {
namespace {

/// What lies outside the image.
enum class Outside : uint8_t {
  Zeros,
  Border,
  MirrorAtEdge,    ///< ... 1 0 | 0 1 ...
  MirrorAtCentre,  ///< ... 1 | 0 1 ...
};

/// One neighbour of each point, along one axis.
struct Tap {
  Value* offset;  ///< [batch, points]: in rows of the table.
  Value* weight;  ///< [batch, points, 1]; null for the nearest neighbour.
};

/// Linear interpolation for two taps, and Keys' cubic kernel for four.
Values tap_weights(Builder& build, Value* fraction, int64_t taps) {
  using enum Op;
  Value* rest = build.op(Sub, {build.scalar(fraction->dtype(), 1), fraction});
  if (taps == 2) return {rest, fraction};
  constexpr double a = -0.75;
  const auto times_square = [&](Value* x, Value* root) { return build.op(Mul, {x, build.op(Mul, {root, root})}); };
  const auto inner = [&](Value* t) {
    return build.with(Add, times_square(build.with(Sub, build.with(Mul, t, a + 2), a + 3), t), 1);
  };
  return {times_square(build.with(Mul, fraction, a), rest), inner(fraction), inner(rest),
          times_square(build.with(Mul, rest, a), fraction)};
}

Value* mirrored(Builder& build, Value* pixel, const Extent& size, Outside outside) {
  using enum Op;
  const DType dtype = pixel->dtype();
  const bool repeats_edge = outside == Outside::MirrorAtEdge;
  const Extent length = repeats_edge ? size * 2 : size * 2 - 2;
  Value* period = build.maximum(length.scalar(build, dtype), build.scalar(dtype, 1));
  Value* turns = build.op(Floor, {build.op(Div, {pixel, period})});
  Value* phase = build.op(Sub, {pixel, build.op(Mul, {turns, period})});
  return build.minimum(phase, build.op(Sub, {repeats_edge ? build.with(Sub, period, 1) : period, phase}));
}

/// Reads an image [batch, channels, ...] as a table with a row for each pixel. Zeros come from a frame of one pixel and
/// not from a weight of 0, which would let an infinity at the edge through.
class Sampler {
 public:
  Sampler(Builder& build, Value* image, int64_t taps, Outside outside)
      : build_(build),
        taps_(taps),
        outside_(outside),
        frame_(outside == Outside::Zeros ? 1 : 0),
        sizes_(extents_of(image, 2)) {
    const Extent batch(image, 0), channels(image, 1);
    Ints pads(2 * (sizes_.size() + 2), frame_);
    for (const size_t axis : {size_t{0}, size_t{1}, sizes_.size() + 2, sizes_.size() + 3}) pads[axis] = 0;
    Extent pixels = 1;
    for (size_t axis = sizes_.size(); axis-- > 0;) {
      strides_.insert(strides_.begin(), pixels);
      pixels = pixels * (sizes_[axis] + 2 * frame_);
    }
    Value* planes = reshape(build, build.pad(image, pads), {batch, channels, pixels});
    table_ = reshape(build, build.transpose(planes, {0, 2, 1}), {batch * pixels, channels});
    if (provably_le((batch * pixels).dim(), std::numeric_limits<int32_t>::max())) index_type_ = DType::Int32;
    if (batch.dim() == 1) return;
    Value* starts = build.op(Op::Mul, {batch.positions(build, index_type_), pixels.scalar(build, index_type_)});
    first_rows_ = build.unsqueeze(starts, {1});
  }

  /// `places` has the coordinates [batch, points] along each axis, in pixels. The result is [batch, points, channels].
  Value* sample(const Values& places) {
    std::vector<std::vector<Tap>> taps;
    for (size_t axis = 0; axis < places.size(); ++axis) taps.push_back(taps_along(axis, places[axis]));
    return blend(taps, first_rows_);
  }

 private:
  std::vector<Tap> taps_along(size_t axis, Value* place) {
    const Extent& size = sizes_[axis];
    const bool mirrors = outside_ == Outside::MirrorAtEdge || outside_ == Outside::MirrorAtCentre;
    // From three pixels out, all taps read the same; and so the Cast below cannot overflow.
    if (!mirrors) {
      place = build_.maximum(place, build_.scalar(place->dtype(), -3));
      place = build_.minimum(place, (size + 2).scalar(build_, place->dtype()));
    }
    Value* whole = build_.op(taps_ == 1 ? Op::Round : Op::Floor, {place});
    Values weights(1);
    if (taps_ > 1) {
      Value* fraction = build_.cast(build_.op(Op::Sub, {place, whole}), table_->dtype());
      weights = tap_weights(build_, build_.unsqueeze(fraction, {2}), taps_);
    }
    std::vector<Tap> taps;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t shift = frame_ + tap - (taps_ == 4 ? 1 : 0);
      Value* pixel = shift == 0 ? whole : build_.with(Op::Add, whole, static_cast<double>(shift));
      if (mirrors) pixel = mirrored(build_, pixel, size, outside_);
      // Clamping the integer keeps the index of a NaN inside the table too.
      pixel = build_.maximum(build_.cast(pixel, index_type_), build_.scalar(index_type_, 0));
      pixel = build_.minimum(pixel, (size + (2 * frame_ - 1)).scalar(build_, index_type_));
      if (strides_[axis].dim() != 1) pixel = build_.op(Op::Mul, {pixel, strides_[axis].scalar(build_, index_type_)});
      taps.push_back({pixel, weights[tap]});
    }
    return taps;
  }

  Value* blend(std::span<const std::vector<Tap>> axes, Value* rows) {
    if (axes.empty()) return build_.gather(table_, rows);
    Value* sum = nullptr;
    for (const Tap& tap : axes.front()) {
      Value* term = blend(axes.subspan(1), rows ? build_.op(Op::Add, {rows, tap.offset}) : tap.offset);
      if (tap.weight) term = build_.op(Op::Mul, {term, tap.weight});
      sum = sum ? build_.op(Op::Add, {sum, term}) : term;
    }
    return sum;
  }

  Builder& build_;
  int64_t taps_;
  Outside outside_;
  int64_t frame_;
  Extents sizes_, strides_;
  DType index_type_ = DType::Int64;
  Value* table_ = nullptr;
  Value* first_rows_ = nullptr;
};

Outside outside_of(const Node& grid_sample) {
  const std::string padding = grid_sample.get_string("padding_mode");
  if (padding == "zeros") return Outside::Zeros;
  if (padding == "border") return Outside::Border;
  if (padding != "reflection") throw Refusal("there is no padding_mode ", quote(padding));
  return grid_sample.get_int("align_corners") != 0 ? Outside::MirrorAtCentre : Outside::MirrorAtEdge;
}

/// The number of axes after the batch and the channels. `other` must have the same rank.
int64_t spatial_rank(const Value* image, const Value* other) {
  const int64_t rank = need(image->rank(), "the ranks of its inputs");
  if (rank < 3 || rank > 6) throw Refusal("its input must have one to four spatial axes");
  if (need(other->rank(), "the ranks of its inputs") != rank) throw Refusal("its inputs differ in rank");
  return rank - 2;
}

}  // namespace

Values grid_sample(const Node& node, Builder& build) {
  using enum Op;
  Value *x = node.input(0), *grid = node.input(1);
  const int64_t axes = spatial_rank(x, grid);
  const std::string mode = node.get_string("mode");
  const int64_t taps = mode == "nearest" ? 1 : mode.ends_with("linear") ? 2 : mode.ends_with("cubic") ? 4 : 0;
  if (taps == 0) throw Refusal("there is no mode ", quote(mode));
  if (!is_plain(x->dtype()) || !is_float(grid->dtype())) throw Refusal("its inputs must be known to be numbers");

  const Extent batch(x, 0);
  Extents result = extents_of(grid, 1);
  result.pop_back();
  const Extent points = product_of(result);
  const DType dtype = working_type(grid);
  Values places;
  for (int64_t axis = 0; axis < axes; ++axis) {
    // The grid lists the last axis first. Each step rounds as in ONNX Runtime, so that the same neighbour is nearest.
    Value* place = build.cast(build.narrow(grid, axes + 1, axes - 1 - axis, axes - axis), dtype);
    place = build.with(Add, reshape(build, place, {Extent(grid, 0), points}), 1);
    const Extent size(x, axis + 2);
    place = node.get_int("align_corners") != 0 ? build.op(Mul, {place, (size - 1).scalar(build, dtype)})
                                               : build.with(Sub, build.op(Mul, {place, size.scalar(build, dtype)}), 1);
    places.push_back(build.with(Mul, place, 0.5));
  }
  const bool is_integer_copy = taps == 1 && is_integer(x->dtype());
  const DType wide = is_float(x->dtype()) ? x->dtype() : is_integer_copy ? DType::Int64 : DType::Float64;
  Value* samples = Sampler(build, build.cast(x, wide), taps, outside_of(node)).sample(places);
  Value* y = reshape(build, build.transpose(samples, {0, 2, 1}), joined({batch, Extent(x, 1)}, result));
  return {build.cast(y, x->dtype())};
}

// Each group of channels that shares its offsets is sampled as an image of its own, at all places of the kernel.
Values deform_conv(const Node& node, Builder& build) {
  using enum Op;
  Value *x = node.input(0), *weights = node.input(1), *offsets = node.input(2);
  const int64_t axes = spatial_rank(x, offsets), groups = node.get_int("offset_group");
  if (!is_float(x->dtype())) throw Refusal("the type of its input must be known");
  Ints kernel = node.get_ints("kernel_shape");
  if (kernel.empty()) {
    for (const Extent& size : extents_of(weights, 2))
      kernel.push_back(need(size.dim().constant(), "its kernel's size"));
  }
  const Ints strides = node.get_ints("strides", Ints(axes, 1)), dilations = node.get_ints("dilations", Ints(axes, 1));
  const Ints pads = node.get_ints("pads", Ints(2 * axes));
  if (std::ssize(kernel) != axes || std::ssize(strides) != axes || std::ssize(dilations) != axes ||
      std::ssize(pads) != 2 * axes || element_count(kernel) == 0)
    throw Refusal("its attributes do not fit its input");

  const int64_t taps = element_count(kernel);
  const Extent batch(x, 0), channels(x, 1), images = batch * groups;
  const Extents result = extents_of(offsets, 2);
  const Extent points = product_of(result);
  const DType dtype = working_type(offsets);
  Value* by_axis = reshape(build, build.cast(offsets, dtype), joined({images * taps, axes}, result));
  Values places;
  for (int64_t axis = 0; axis < axes; ++axis) {
    Extents along(axes - axis, 1);
    along[0] = result[axis];
    Value* windows = build.with(Mul, result[axis].positions(build, dtype), static_cast<double>(strides[axis]));
    Value* place = build.op(Add, {build.narrow(by_axis, 1, axis, axis + 1), reshape(build, windows, along)});
    Ints in_window = iota(taps);
    for (int64_t& tap : in_window) tap = tap / strides_of(kernel)[axis] % kernel[axis] * dilations[axis] - pads[axis];
    place = build.op(Add, {reshape(build, place, {images, taps, points}),
                           build.constant(Tensor::from_ints(dtype, {taps, 1}, in_window))});
    places.push_back(reshape(build, place, {images, points * taps}));
  }
  Value* grouped = reshape(build, x, joined({images, channels / groups}, extents_of(x, 2)));
  Value* samples = Sampler(build, grouped, 2, Outside::Zeros).sample(places);
  if (Value* mask = node.input(4)) samples = build.op(Mul, {samples, reshape(build, mask, {images, points * taps, 1})});
  Value* columns = reshape(build, build.transpose(samples, {0, 2, 1}), joined({batch, channels * taps}, result));
  Value* flat = reshape(build, weights, joined({Extent(weights, 0), Extent(weights, 1) * taps}, Extents(axes, 1)));
  return {build.op(Conv, {columns, flat, node.input(3)},
                   {{"group", node.get_int("group")}, {"kernel_shape", Ints(axes, 1)}})};
}

}  // namespace onnxcut::decompose
