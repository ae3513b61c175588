#include "verify/postprocessing/synthetic_heads.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "tensor/movement.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

using HeadValues = std::vector<float>;

/// The layout of a head's channels in its flat data.
struct Channels {
  size_t count, stride;

  explicit Channels(const HeadProfile& head)
      : count(head.channel_axis ? head.shape[*head.channel_axis] : 1),
        stride(head.channel_axis ? strides_of(head.shape)[*head.channel_axis] : element_count(head.shape)) {}

  /// Calls `visit(channel, first, end)` for each run of elements.
  template <class Visit>
  void each_run(size_t size, const Visit& visit) const {
    for (size_t first = 0; first < size; first += stride) visit(first / stride % count, first, first + stride);
  }
};

/// How much each element of a head stands out: by its channel, by its nearness to `centre`, and by chance.
HeadValues prominence(const HeadProfile& head, const HeadSettings& settings, const std::array<double, 2>& centre,
                      Random& random) {
  HeadValues field{static_cast<float>(random.normal() * (settings.clustered ? 1.5 : 0.7))};
  for (size_t axis = 0; axis < head.shape.size(); ++axis) {
    const auto size = static_cast<size_t>(head.shape[axis]);
    HeadValues terms(size), wider(field.size() * size);
    for (size_t i = 0; i < size && size > 1; ++i) {
      const double place = (static_cast<double>(i) + 0.5) / static_cast<double>(size);
      const double distance = std::abs(place - centre.at((head.shape.size() - axis) % 2));
      const double term = axis == head.channel_axis ? random.normal() * (settings.clustered ? 1.5 : 0.3)
                          : settings.clustered      ? -8 * distance
                                                    : 0;
      terms[i] = static_cast<float>(term);
    }
    float* next = wider.data();
    const float* term = terms.data();
    for (const float outer : field) {
      for (size_t i = 0; i < size; ++i) *next++ = outer + term[i];
    }
    field = std::move(wider);
  }
  for (float *value = field.data(), *end = value + field.size(); value != end; ++value)
    *value += static_cast<float>(random.normal());
  return field;
}

/// Maps prominence to logits: 0 for the best element, and about -6 for the thousandth.
std::pair<double, double> top_and_slope(const std::vector<HeadValues>& fields) {
  size_t total = 0;
  for (const HeadValues& field : fields) total += field.size();
  const size_t rank = std::min<size_t>(1000, total / 2 + 1);
  HeadValues best;  // A heap with the least on top.
  for (const HeadValues& field : fields) {
    float least = best.size() < rank ? -INFINITY : best[0];
    for (const float *value = field.data(), *end = value + field.size(); value != end; ++value) {
      if (*value <= least) continue;
      if (best.size() == rank) {
        std::ranges::pop_heap(best, std::greater());
        best.pop_back();
      }
      best.push_back(*value);
      std::ranges::push_heap(best, std::greater());
      if (best.size() == rank) least = best[0];
    }
  }
  if (best.size() < 2) return {best.empty() ? 0 : best[0], 1};
  const double top = std::ranges::max(best);
  return {top, 0.87 * std::log(static_cast<double>(rank)) / std::max(top - best[0], 1e-3)};
}

/// The head's values at places without an object.
HeadValues background(const HeadProfile& head, double level, double box_offset, Random& random) {
  constexpr std::array<double, 4> spreads{0.25, 0.5, 1, 2};
  const bool is_relative = head.feeds_softmax && !head.has_boxes;
  const double spread =
      is_relative ? 0.1 : std::max(head.deviation, 0.05) * (head.has_scores ? 0.5 : spreads.at(random.between(0, 3)));
  const double highest = std::ranges::max(head.means);
  HeadValues field(element_count(head.shape));
  float* values = field.data();
  Channels(head).each_run(field.size(), [&](size_t channel, size_t first, size_t end) {
    // A softmax ignores what is added to all its inputs: widen the lead of the usual winner, the background class.
    const double mean = head.means[channel];
    const double base = is_relative       ? 2 * (mean - highest)
                        : head.has_scores ? mean + std::min(level, 0.0)
                                          : mean + box_offset;
    for (size_t i = first; i < end; ++i) values[i] = static_cast<float>(base + spread * random.normal());
  });
  return field;
}

/// Lifts one class to `level` above the background, and the others nearly so.
Tensor class_offsets(const HeadProfile& head, const HeadSettings& settings, double gain, Random& random) {
  const auto classes = std::ssize(head.means);
  // The background class is the first or the last.
  const int64_t usual = head.means.front() > head.means.back() ? 0 : classes - 1;
  const int64_t favourite = (usual + random.between(head.feeds_softmax && classes > 1 ? 1 : 0, classes - 1)) % classes;
  std::vector<double> offsets;
  for (int64_t c = 0; c < classes; ++c) {
    // A high threshold is passed only by a class that leads the others too.
    const double lag =
        c == favourite ? 0 : random.uniform(0, 2) + (settings.clustered ? 3 : 0) + std::max(settings.level - 2, 0.0);
    const double target = settings.level - lag + (head.feeds_softmax ? gain * head.means[usual] : 0);
    offsets.push_back(head.feeds_softmax && c == usual ? 0 : target - gain * head.means[c]);
  }
  return Tensor::from_doubles(head.dtype, {classes}, offsets);
}

Tensor to_tensor(const HeadProfile& head, const HeadValues& field) {
  if (head.dtype == DType::Float32) return Tensor::of<float>(head.shape, field);
  return Tensor::from_doubles(head.dtype, head.shape, {field.begin(), field.end()});
}

}  // namespace

HeadProfile::HeadProfile(const Head& head, std::string input, const Tensor& recorded,
                         std::optional<size_t> channel_axis)
    : input(std::move(input)),
      has_scores(head.has_scores),
      has_boxes(head.has_boxes),
      feeds_softmax(head.feeds_softmax),
      is_per_row(head.is_per_row),
      dtype(recorded.dtype()),
      shape(recorded.shape()),
      channel_axis(channel_axis) {
  const Numbers numbers(recorded);
  const Channels channels(*this);
  means.assign(std::max<size_t>(channels.count, 1), 0);
  if (numbers.size() == 0) return;
  const double share = static_cast<double>(channels.count) / static_cast<double>(numbers.size());
  double squares = 0;
  channels.each_run(numbers.size(), [&](size_t channel, size_t first, size_t end) {
    double sum = 0;
    for (size_t i = first; i < end; ++i) {
      const double value = __builtin_isfinite(numbers[i]) != 0 ? numbers[i] : 0;
      sum += value;
      squares += value * value;
    }
    means[channel] += sum * share;
  });
  double variance = squares / static_cast<double>(numbers.size());
  for (const double mean : means) variance -= mean * mean / static_cast<double>(channels.count);
  deviation = std::sqrt(std::max(variance, 0.0));
}

std::map<std::string, Tensor> synthesize(const std::vector<HeadProfile>& heads, const HeadSettings& settings,
                                         Random& random) {
  // In a two-stage model the first stage always gets high scores, so that there are proposals.
  const double level = std::ranges::any_of(heads, &HeadProfile::is_per_row) ? 5 : settings.level;
  const std::array<double, 2> centre{random.uniform(0.2, 0.8), random.uniform(0.2, 0.8)};
  std::vector<HeadValues> fields;
  for (const HeadProfile& head : heads) {
    fields.push_back(head.has_scores && !head.is_per_row ? prominence(head, settings, centre, random) : HeadValues{});
  }
  const auto [top, slope] = top_and_slope(fields);

  std::map<std::string, Tensor> feeds;
  for (size_t h = 0; h < heads.size(); ++h) {
    if (heads[h].is_per_row) {
      // Logits that lie far apart give scores of 0 or 1, whatever is added to them.
      const double gain = 2 / std::max(2.0, heads[h].deviation);
      feeds[gain_name(heads[h].input)] = Tensor::from_doubles(heads[h].dtype, {}, {gain});
      feeds[heads[h].input] = class_offsets(heads[h], settings, gain, random);
      continue;
    }
    HeadValues field = background(heads[h], level, settings.box_offset, random);
    float* values = field.data();
    const float* standing = fields[h].data();
    for (size_t i = 0, end = fields[h].size(); i < end; ++i) {
      const auto logit = static_cast<float>(level + slope * (standing[i] - top));
      if (logit > values[i]) values[i] = logit;
    }
    feeds[heads[h].input] = to_tensor(heads[h], field);
  }
  return feeds;
}

}  // namespace onnxcut::verify
