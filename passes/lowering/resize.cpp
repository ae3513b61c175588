// Resize as Gathers with constant indices, or as convolutions, one axis at a time.
#include <algorithm>
#include <cmath>

#include "eval/evaluate.h"
#include "lowering/rewrites.h"
#include "onnxcut/ops/views.h"
#include "tail/tensors.h"

namespace onnxcut::lowering {
namespace {

/// The taps, of three nodes each, grow with the factor by which an axis shrinks.
constexpr int64_t most_antialiasing = 16;

/// Where each pixel of the result lies in the source, computed in float32 as runtimes do. None for an unknown mode.
std::vector<float> source_places(const std::string& mode, int64_t from, int64_t to, float scale) {
  const auto source = static_cast<float>(from), result = static_cast<float>(to);
  std::vector<float> places;
  for (int64_t pixel = 0; pixel < to; ++pixel) {
    const auto x = static_cast<float>(pixel);
    const float centred = (x + 0.5F) / scale - 0.5F;
    if (mode == "half_pixel") places.push_back(centred);
    if (mode == "pytorch_half_pixel") places.push_back(to > 1 ? centred : 0);
    if (mode == "half_pixel_symmetric") places.push_back(source / 2 * (1 - result / (scale * source)) + centred);
    if (mode == "align_corners") places.push_back(to > 1 ? x * (source - 1) / (result - 1) : 0);
    if (mode == "asymmetric") places.push_back(x / scale);
    if (mode == "tf_half_pixel_for_nn") places.push_back((x + 0.5F) / scale);
  }
  return places;
}

float nearest(const std::string& mode, float place) {
  if (mode == "floor") return std::floor(place);
  if (mode == "ceil") return std::ceil(place);
  return mode == "round_prefer_ceil" ? std::floor(place + 0.5F) : std::ceil(place - 0.5F);
}

/// Keys' kernel.
double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

/// Antialiasing widens the kernel by `stretch`.
Value* resize_axis(Builder& build, const Node& node, Value* x, int64_t axis, const std::vector<float>& places,
                   double stretch) {
  const std::string mode = node.get_string("mode");
  const bool is_cubic = mode == "cubic";
  const auto reach = static_cast<int64_t>(std::ceil((is_cubic ? 2 : 1) * stretch));
  const int64_t size = size_of(x, axis), taps = mode == "nearest" ? 1 : 2 * reach;
  std::vector<Ints> pixels(taps);
  std::vector<std::vector<double>> weights(taps);
  for (float place : places) {
    if (taps == 2) place = std::clamp(place, 0.0F, static_cast<float>(size - 1));
    const auto first =
        static_cast<int64_t>(taps == 1 ? nearest(node.get_string("nearest_mode"), place) : std::floor(place)) -
        (taps - 1) / 2;
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t pixel = first + tap;
      const double distance = std::abs(static_cast<double>(pixel) - place) / stretch;
      const bool is_excluded = (pixel < 0 || pixel >= size) && node.get_int("exclude_outside") != 0;
      pixels[tap].push_back(std::clamp<int64_t>(pixel, 0, size - 1));
      weights[tap].push_back(is_excluded ? 0
                             : is_cubic  ? cubic_weight(distance, node.get_float("cubic_coeff_a"))
                                         : std::max(1 - distance, 0.0));
      total += weights[tap].back();
    }
    for (std::vector<double>& column : weights) column.back() /= total;
  }
  if (taps == 1) return build.gather(x, build.ints(pixels[0]), axis);
  Ints along(*x->rank() - axis, 1);
  along[0] = std::ssize(places);
  Value* sum = nullptr;
  for (int64_t tap = 0; tap < taps; ++tap) {
    Value* term = build.op(Op::Mul, {build.gather(x, build.ints(pixels[tap]), axis),
                                     build.constant(Tensor::from_doubles(x->dtype(), along, weights[tap]))});
    sum = sum ? build.op(Op::Add, {sum, term}) : term;
  }
  return sum;
}

/// The weights of a 1 x 1 Conv that resizes its channels as `resize` does `axis`: the resized identity matrix.
std::optional<Tensor> resampling_weights(Builder& build, const Node& resize, int64_t axis, std::optional<float> scale) {
  const int64_t from = size_of(resize.input(0), axis), to = size_of(resize.output(), axis);
  Ints identity(from * from);
  for (int64_t i = 0; i < from; ++i) identity[i * from + i] = 1;
  Attributes attributes = resize.attributes();
  std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "axes"; });
  const auto floats = [&](const std::vector<double>& values) {
    return build.constant(Tensor::from_doubles(DType::Float32, {std::ssize(values)}, values));
  };
  Value* omitted = build.opset() < 13 ? floats({}) : nullptr;
  Value* image = build.constant(Tensor::from_ints(DType::Float32, {1, 1, from, from}, identity));
  const Values operands = scale ? Values{image, omitted, floats({1, 1, *scale, 1})}
                                : Values{image, omitted, omitted, build.ints({1, 1, to, from})};
  const auto results = evaluate(build.model(), build.node(Op::Resize, operands, attributes));
  return results ? std::optional(results->front().reshaped({to, from, 1, 1})) : std::nullopt;
}

}  // namespace

Replacement lower_resize(Node& node, Builder& build) {
  Value* x = node.input(0);
  const Value* given_scales = resize_operands_of(node).scales;
  const std::optional<Ints> sizes = node.output()->sizes();
  const std::string policy = node.get_string("keep_aspect_ratio_policy");
  if (build.opset() < 11 || !sizes || (given_scales && !given_scales->constant()) ||
      (!given_scales && policy != "stretch") || (node.get_string("mode") != "nearest" && !is_float(x->dtype())))
    return no_match;
  const Ints from = x->sizes().value(), axes = node.get_ints("axes", iota(*x->rank()));
  // Runtimes copy a tensor whose shape stays, whatever the scales.
  if (from == *sizes) return x;
  if (element_count(from) == 0) return no_match;
  const std::vector<double> scales = given_scales ? given_scales->constant()->doubles() : std::vector<double>{};
  const bool antialiases = node.get_int("antialias") != 0;
  const auto needs_few_taps = [](int64_t before, int64_t after) { return before <= most_antialiasing * after; };
  if (antialiases && !std::ranges::equal(from, *sizes, needs_few_taps)) return no_match;
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t axis = normalize_axis(axes[i], x->rank()).value();
    const float scale = given_scales ? static_cast<float>(scales.at(i))
                                     : static_cast<float>((*sizes)[axis]) / static_cast<float>(from[axis]);
    if (scale == 1) continue;
    const std::vector<float> places =
        source_places(node.get_string("coordinate_transformation_mode"), from[axis], (*sizes)[axis], scale);
    if (places.empty()) return no_match;
    x = resize_axis(build, node, x, axis, places, antialiases ? std::max(1 / scale, 1.0F) : 1);
  }
  return x;
}

Replacement resize_by_convolutions(Node& resize, Builder& build) {
  Value* x = resize.input(0);
  const Value* scales = resize_operands_of(resize).scales;
  if (x->rank() != 4 || x->dtype() != DType::Float32 || element_count(*x->sizes()) == 0 ||
      (scales && !scales->constant()) || !resize.output()->sizes() ||
      resize.get_string("keep_aspect_ratio_policy") != "stretch" ||
      resize.get_string("coordinate_transformation_mode").starts_with("tf_"))
    return no_match;
  const Ints axes = resize.get_ints("axes", iota(4));
  std::vector<std::pair<int64_t, Tensor>> steps;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalize_axis(axes[i], 4).value();
    const auto scale = scales ? std::optional<float>(scales->constant()->doubles().at(i)) : std::nullopt;
    if (size_of(x, axis) == size_of(resize.output(), axis)) {
      // A scale such as 1.1 may keep a size and yet move the samples, which resizing this axis alone would not show.
      if (scale.value_or(1) != 1) return no_match;
      continue;
    }
    const std::optional<Tensor> weights = resampling_weights(build, resize, axis, scale);
    if (!weights) return no_match;
    steps.emplace_back(axis, *weights);
  }
  for (const auto& [axis, weights] : steps) {
    Ints swap = iota(4);
    std::swap(swap[1], swap[axis]);
    x = build.transpose(build.op(Op::Conv, {build.transpose(x, swap), build.constant(weights)}), swap);
  }
  return x;
}

}  // namespace onnxcut::lowering
