#include <algorithm>
#include <cmath>

#include "analysis/walks.h"
#include "infer/int32_fit.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"
#include "tensor/movement.h"
#include "verify/inputs/images.h"
#include "verify/inputs/input_uses.h"
#include "verify/inputs/sizes.h"

namespace onnxcut::verify {
namespace {

/// The least size that a dimension has in this sample.
using SizeOf = std::function<int64_t(const Dim&)>;

/// What the sizes of one sample say of its integers.
struct Extents {
  SizeOf size_of;
  int64_t tokens = 0;  ///< The past and new ones together, in a model with a KV cache.
};

/// As `range_for`, for ONNX Runtime's operators for transformers.
std::optional<Interval> range_for_fused(const Use& use, const Extents& extents) {
  const Node& node = *use.node;
  const std::string_view type = node.op_type();
  const auto row_of = [&](size_t table, int64_t axis = 0) -> std::optional<Interval> {
    const Shape* shape = node.input(table) ? node.input(table)->shape() : nullptr;
    if (!shape || axis < 0 || axis >= std::ssize(*shape)) return std::nullopt;
    return Interval{0, extents.size_of((*shape)[axis]) - 1};
  };
  if (type == "GroupQueryAttention" && extents.tokens > 0 && (use.index == 5 || use.index == 6)) {
    const int64_t length = use.index == 5 ? extents.tokens - 1 : extents.tokens;
    return Interval{length, length};
  }
  if (type == "GatherBlockQuantized" && use.index == 1) return row_of(0, node.get_int("gather_axis"));
  if (type == "RotaryEmbedding") return row_of(node.op() == Op::RotaryEmbedding ? 1 : 2);
  if (type == "EmbedLayerNormalization" && use.index != 7) return row_of(use.index == 0 ? 2 : use.index == 1 ? 4 : 3);
  return std::nullopt;
}

/// The integers that one consumer can take; nothing where it takes any.
std::optional<Interval> range_for(const Use& use, const Extents& extents) {
  if (const auto range = range_for_fused(use, extents)) return range;
  const SizeOf& size_of = extents.size_of;
  const Node& node = *use.node;
  const Shape* data = node.input(0) ? node.input(0)->shape() : nullptr;
  const auto below = [&](std::optional<int64_t> axis) {
    return Interval{0, data && axis && *axis < std::ssize(*data) ? size_of((*data)[*axis]) - 1 : 0};
  };
  if (use.index == 1 && node.is({Op::Gather, Op::GatherElements, Op::Scatter, Op::ScatterElements}))
    return below(axis_of(node));
  if (use.index == 1 && node.is({Op::GatherND, Op::ScatterND})) {
    const Shape* indices = node.input(1)->shape();
    const int64_t first = node.get_int("batch_dims"),
                  depth = indices && !indices->empty() ? indices->back().constant().value_or(1) : 1;
    Interval range = below(first);
    for (int64_t axis = first; axis < first + depth; ++axis) range.high = std::min(range.high, below(axis).high);
    return range;
  }
  if (use.index == 1 && node.is({Op::NegativeLogLikelihoodLoss, Op::SoftmaxCrossEntropyLoss})) return below(1);
  if (use.index == 2 && node.op() == Op::RoiAlign) return below(0);
  if (use.index == 1 && node.op() == Op::TopK) return Interval{1, below(axis_of(node)).high + 1};
  if (use.index == 1 && node.op() == Op::ReverseSequence) return Interval{1, below(node.get_int("time_axis")).high + 1};
  if (use.index == 4 && node.is({Op::LSTM, Op::GRU, Op::RNN}))
    return Interval{1, below(node.get_int("layout")).high + 1};
  const bool is_size = use.index > 0
                           ? node.is({Op::Div, Op::Mod, Op::Tile, Op::Expand, Op::Range, Op::Resize, Op::OneHot})
                           : node.is({Op::ConstantOfShape, Op::Loop});
  return is_size ? std::optional(Interval{1, 4}) : std::nullopt;
}

/// The integers that suit every consumer of an input.
Interval range_for(Value& input, DType dtype, const Extents& extents) {
  std::optional<Interval> range;
  for (const Use& use : uses_of_elements(input)) {
    if (const auto wanted = range_for(use, extents))
      range = range ? Interval{std::max(range->low, wanted->low), std::min(range->high, wanted->high)} : *wanted;
  }
  const int64_t most = dtype == DType::UInt8    ? 255
                       : dtype == DType::Int8   ? 127
                       : bit_width(dtype) == 16 ? 32767
                                                : unbounded - 1;
  if (range)
    return {std::min(range->low, std::max<int64_t>(range->high, 0)), std::clamp<int64_t>(range->high, 0, most)};
  if (dtype == DType::Bool || is_named_as_mask(input.name)) return {0, 1};
  if (bit_width(dtype) == 8) return {most - 255, most};
  return {0, 9};
}

/// A model that sums its mask takes the sum for the number of tokens, so the mask may have no gaps.
bool counts_tokens(const InputSpec& spec) {
  const auto is_total = [](const auto& axis) { return axis.second == Tokens::Total; };
  const auto sums = [](const Use& use) { return use.node->op() == Op::ReduceSum; };
  return std::ranges::any_of(spec.token_axes, is_total) && std::ranges::any_of(uses_of_elements(*spec.value), sums);
}

int64_t token_count(const InputSpecs& specs, const std::vector<Ints>& shapes) {
  std::map<Tokens, int64_t> counts;
  for (size_t i = 0; i < specs.size(); ++i) {
    for (const auto& [axis, tokens] : specs[i].token_axes) counts.emplace(tokens, shapes[i].at(axis));
  }
  return counts.contains(Tokens::Total) ? counts[Tokens::Total] : counts[Tokens::Past] + counts[Tokens::New];
}

class Generator {
 public:
  explicit Generator(const Draw& draw)
      : random_(draw.seed * 1000 + draw.round), round_(draw.round), attempt_(draw.attempt) {}

  Tensor make(const InputSpec& spec, const Ints& shape, const Extents& extents) {
    const DType dtype = spec.narrowest;
    if (dtype == DType::String) return words(shape);
    if (!is_plain(dtype)) {
      throw RequestError("no values of type ", to_string(spec.value->facts.type), " can be generated for input ",
                         quote(spec.value->name));
    }
    if (counts_tokens(spec))
      return Tensor::from_doubles(spec.value->dtype(), shape, std::vector(element_count(shape), 1.0));
    const auto layout = shape.size() > 2 && spec.token_axes.empty() ? image_layout(to_dims(shape)) : std::nullopt;
    if (layout && std::min(shape[layout->height], shape[layout->width]) >= 32 &&
        (is_float(dtype) || bit_width(dtype) == 8) && dtype != DType::Bool) {
      return converted(scenes(*spec.value, dtype, shape, *layout), spec.value->dtype());
    }
    return converted(is_float(dtype) ? reals(*spec.value, dtype, shape) : integers(*spec.value, dtype, shape, extents),
                     spec.value->dtype());
  }

  /// Another value for an input that has a default, which a model must not have baked in.
  std::optional<Tensor> override_of(const Tensor& fallback) {
    if (round_ != 1 || attempt_ > 0 || !is_float(fallback.dtype()) || fallback.size() > 100'000) return std::nullopt;
    std::vector<double> numbers = fallback.doubles();
    for (double& number : numbers) number = number * random_.uniform(1, 1.25) + 0.01;
    return Tensor::from_doubles(fallback.dtype(), fallback.shape(), numbers);
  }

 private:
  Tensor words(const Ints& shape) {
    std::vector<std::string> strings(element_count(shape));
    for (std::string& word : strings) word = cat("word", random_.between(0, 9));
    return Tensor::from_strings(shape, strings);
  }

  /// A different image for each item of the batch.
  Tensor scenes(Value& input, DType dtype, const Ints& shape, const ImageLayout& layout) {
    const Scaling scaling = is_integer(dtype) ? Scaling{Scaling::Range::Bytes} : Scaling::for_input(input);
    Ints one = shape;
    if (shape.size() > 3) one[0] = 1;
    std::vector<Tensor> images;
    for (int64_t i = 0; i < (shape.size() > 3 ? std::max<int64_t>(shape[0], 1) : 1); ++i) {
      images.push_back(
          image_input(random_scene(shape[layout.height], shape[layout.width], random_), dtype, one, layout, scaling));
    }
    return shape[0] == 0 ? Tensor(dtype, shape, "") : Tensor(dtype, shape, concatenated(images, 0).bytes());
  }

  /// Random floats. Round 0 has both signs; 1 is positive, for roots and logarithms; 2 is large, with zeros.
  Tensor reals(Value& input, DType dtype, const Ints& shape) {
    std::vector<double> numbers(element_count(shape));
    for (double& number : numbers) {
      const double value = round_ % 3 == 1 || attempt_ > 2 ? random_.uniform(0.01, 1) : random_.normal();
      number = round_ % 3 != 2 ? value : numbers.size() > 1 && random_.between(0, 3) == 0 ? 0 : value * 4;
    }
    // Hit each constant that the input is compared with, but leave at least half of the elements random.
    const std::vector<Threshold> thresholds = thresholds_for(input);
    for (size_t i = 0; i < std::min(thresholds.size(), numbers.size() / 2); ++i)
      numbers[random_.between(0, std::ssize(numbers) - 1)] = thresholds[i].value;
    return Tensor::from_doubles(dtype, shape, numbers);
  }

  Tensor integers(Value& input, DType dtype, const Ints& shape, const Extents& extents) {
    Interval range = range_for(input, dtype, extents);
    Ints numbers(element_count(shape));
    if (attempt_ == audio_attempt && round_ % 3 != 1 && numbers.size() == 1) {
      for (const auto [value, is_equality] : thresholds_for(input)) {
        if (is_equality && std::abs(value) < 1e9) return Tensor::from_ints(dtype, shape, {static_cast<int64_t>(value)});
      }
    }
    if (attempt_ % 3 == 2) range.high = std::min(range.high, std::max<int64_t>(range.low, 1));
    if (attempt_ > 2)
      range.low = range.high = std::min(range.high, attempt_ == 5 ? range.low : std::max<int64_t>(range.low, 1));
    for (int64_t& number : numbers) number = random_.between(range.low, range.high);
    if (range.low == 0 && range.high == 1 && !numbers.empty()) {
      // A flag takes both values in alternate rounds, and a mask leaves something in each row.
      const auto row = static_cast<size_t>(shape.empty() ? 1 : shape.back());
      for (size_t i = 0; i < numbers.size(); i += row) numbers[i] = row > 1 || round_ % 2 == 0 ? 1 : 0;
    }
    return Tensor::from_ints(dtype, shape, numbers);
  }

  Random random_;
  size_t round_, attempt_;
};

}  // namespace

Sample generate(const InputSpecs& specs, uint64_t seed, size_t round, size_t attempt, const Sizes& wanted) {
  const Draw draw{seed, round, attempt};
  const std::vector<Ints> shapes = choose_sizes(specs, draw, wanted);
  Sizes sizes;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Shape* own = specs[i].value->shape();
    for (size_t axis = 0; own && axis < own->size(); ++axis) sizes[(*own)[axis]] = shapes[i][axis];
  }
  const SizeOf size_of = [&sizes](const Dim& dim) {
    try {
      const Dim known =
          dim.substitute([&](const Dim& symbol) { return sizes.contains(symbol) ? Dim(sizes[symbol]) : symbol; });
      return std::max<int64_t>(known.bounds().low, 1);
    } catch (const DimOverflow&) {
      return int64_t{1};
    }
  };

  const Extents extents{size_of, token_count(specs, shapes)};
  Generator generator(draw);
  Sample sample{.draw = draw};
  std::vector<std::string> parts;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Value& input = *specs[i].value;
    if (!input.initializer()) {
      sample.feeds[input.name] = generator.make(specs[i], shapes[i], extents);
      if (parts.size() < 4) parts.push_back(cat(printable(input.name), ' ', to_string(to_dims(shapes[i]))));
    } else if (const auto other = generator.override_of(*input.initializer())) {
      sample.feeds[input.name] = *other;
    }
  }
  sample.description =
      parts.empty() ? "no inputs" : cat("generated: ", join(parts), sample.feeds.size() > parts.size() ? ", ..." : "");
  return sample;
}

Feeds perturbed(const Feeds& feeds, double share, uint64_t seed) {
  Random random(seed);
  Feeds result = feeds;
  for (auto& [name, tensor] : result) {
    const DType dtype = tensor.dtype();
    const bool is_pixels = dtype == DType::UInt8 && tensor.size() >= 1024;
    if (!is_float(dtype) && !is_pixels) continue;
    std::vector<double> numbers = tensor.doubles();
    const double reach = bit_width(dtype) == 16 ? std::max(share, 4e-3) : share;
    for (double& number : numbers) {
      if (!is_pixels) {
        number *= 1 + random.uniform(-reach, reach);
      } else if (random.between(0, 99) == 0) {
        number += number < 255 ? 1 : -1;
      }
    }
    tensor = Tensor::from_doubles(dtype, tensor.shape(), numbers);
  }
  return result;
}

}  // namespace onnxcut::verify
