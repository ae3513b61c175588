#include "verify/coverage/input_goals.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/messages.h"
#include "onnxcut/ops/views.h"
#include "verify/inputs/input_uses.h"
#include "verify/inputs/sizes.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

/// Larger constants stand for "no limit", and inputs of that size would only test overflow.
constexpr double largest_threshold = 1e6;
constexpr int64_t largest_size = 4096;

template <class Number>
int sign_of(Number number) {
  return number < 0 ? -1 : number > 0 ? 1 : 0;
}

/// The other model's input; null where it has none.
const Value* counterpart_of(const InputSpec& spec, const Interface& interface) {
  const auto pair = std::ranges::find(interface.inputs, spec.value, &Interface::InputPair::reference);
  return pair == interface.inputs.end() ? nullptr : pair->other;
}

/// A free dimension of the inputs.
struct FreeDim {
  Dim dim;
  std::string label;
};

/// The inputs' free dimensions, keyed by each model's symbol for them.
std::map<Dim, FreeDim, Dim::Less> free_dims(const InputSpecs& specs, const Interface& interface) {
  std::map<Dim, FreeDim, Dim::Less> dims;
  for (const InputSpec& spec : specs) {
    for (size_t axis = 0; spec.shape && !spec.value->initializer() && axis < spec.shape->size(); ++axis) {
      const Dim& dim = (*spec.shape)[axis];
      if (dim.is_constant()) continue;
      const FreeDim free{dim, cat("axis ", axis, " of ", quote(spec.value->name))};
      dims.emplace(dim, free);
      for (const Value* input : {static_cast<const Value*>(spec.value), counterpart_of(spec, interface)}) {
        if (input && input->rank() == std::ssize(*spec.shape)) dims.emplace((*input->shape())[axis], free);
      }
    }
  }
  return dims;
}

void add_odd_sizes(const InputSpecs& specs, std::vector<InputGoal>& goals) {
  if (!has_free_sizes(specs)) return;
  // The goal is met once each dimension has been odd, in whichever run.
  auto is_met_by = [&specs, odd = std::set<Dim, Dim::Less>()](const Feeds& feeds) mutable {
    const Sizes sizes = sizes_in(specs, feeds);
    for (const auto& [dim, size] : sizes) {
      if (size % 2 == 1) odd.insert(dim);
    }
    return std::ranges::all_of(sizes, [&odd](const auto& entry) { return odd.contains(entry.first); });
  };
  const auto make_sample = [&specs](const Sample& base) {
    Sizes sizes = sizes_in(specs, base.feeds);
    for (auto& [dim, size] : sizes) size += size % 2 == 0 ? 3 : 0;
    return generate(specs, base.draw.seed, base.draw.round, base.draw.attempt, sizes);
  };
  goals.push_back({"odd sizes of the dynamic axes", is_met_by, make_sample});
}

/// For each comparison of sizes that depends on the inputs: left - right, and whether it is only tested for equality.
std::map<Dim, bool, Dim::Less> compared_sizes(const Model& model) {
  std::map<Dim, bool, Dim::Less> differences;
  for (const Node* node : model.graph().all_nodes()) {
    if (!compares(*node) || known_ints(node->output())) continue;
    const auto elements_of = [](const Value* value) {
      const std::optional<Ints> numbers = known_ints(value);
      return numbers ? to_dims(*numbers) : value->facts.elements.value_or(Shape{});
    };
    const Shape left = elements_of(node->input(0)), right = elements_of(node->input(1));
    for (size_t i = 0; !left.empty() && !right.empty() && i < std::max(left.size(), right.size()); ++i) {
      try {
        bool& is_equality = differences.emplace(left[i % left.size()] - right[i % right.size()], true).first->second;
        is_equality = is_equality && node->op() == Op::Equal;
      } catch (const DimOverflow&) {
        continue;
      }
    }
  }
  return differences;
}

/// The value of `difference` when its only symbol is `size`.
std::optional<int64_t> evaluate_at(const Dim& difference, int64_t size) {
  try {
    return difference.substitute([size](const Dim& /*symbol*/) { return Dim(size); }).constant();
  } catch (const DimOverflow&) {
    return std::nullopt;
  }
}

/// For each sign of `difference`, the smallest size that gives it. Tries small sizes, and those near a linear root.
std::map<int, int64_t> sizes_by_sign(const Dim& difference) {
  constexpr int64_t small_sizes = 64;
  Ints candidates;
  for (int64_t size = 1; size <= small_sizes; ++size) candidates.push_back(size);
  const auto start = static_cast<double>(evaluate_at(difference, 0).value_or(0));
  const auto end = static_cast<double>(evaluate_at(difference, largest_size).value_or(0));
  if (sign_of(start) != sign_of(end)) {
    const int64_t root = std::llround(start / (start - end) * largest_size);
    for (int64_t size = std::max(root - 1, small_sizes); size <= root + small_sizes; ++size) candidates.push_back(size);
  }
  std::map<int, int64_t> sizes;
  for (const int64_t size : candidates) {
    if (const auto value = evaluate_at(difference, size)) sizes.emplace(sign_of(*value), size);
  }
  return sizes;
}

void add_compared_sizes(const InputSpecs& specs, const Interface& interface, const Model& model,
                        std::vector<InputGoal>& goals) {
  const auto dims = free_dims(specs, interface);
  for (const auto& [difference, is_equality] : compared_sizes(model)) {
    const std::vector<Dim> symbols = difference.symbols();
    if (symbols.size() != 1 || !dims.contains(symbols[0])) continue;
    const FreeDim& free = dims.at(symbols[0]);
    for (const auto [sign, size] : sizes_by_sign(difference)) {
      if (is_equality && sign != 0) continue;
      const auto is_met_by = [&specs, difference, sign, free](const Feeds& feeds) {
        const Sizes sizes = sizes_in(specs, feeds);
        const auto value = sizes.contains(free.dim) ? evaluate_at(difference, sizes.at(free.dim)) : std::nullopt;
        return value && sign_of(*value) == sign;
      };
      const auto make_sample = [&specs, size, free](const Sample& base) {
        return generate(specs, base.draw.seed, base.draw.round, base.draw.attempt, {{free.dim, size}});
      };
      goals.push_back({cat("a size of ", size, " along ", free.label), is_met_by, make_sample});
    }
  }
}

/// A number of the type on that side of the threshold (-1, 0 or 1), if it has one.
std::optional<double> number_beside(double threshold, int side, DType dtype) {
  const double wanted = is_float(dtype) || side == 0 ? threshold + side * (std::abs(threshold) + 1) / 8
                        : side < 0                   ? std::ceil(threshold) - 1
                                                     : std::floor(threshold) + 1;
  const Tensor stored = is_float(dtype) ? Tensor::from_doubles(dtype, {}, {wanted})
                                        : Tensor::from_ints(dtype, {}, {static_cast<int64_t>(wanted)});
  const double number = stored.doubles()[0];
  const bool fits = std::isfinite(number) && (side == 0 || is_float(dtype) || number == wanted);
  return fits && sign_of(number - threshold) == side ? std::optional(number) : std::nullopt;
}

std::vector<Threshold> thresholds_of(const InputSpec& spec, const Interface& interface) {
  std::vector<Threshold> thresholds = thresholds_for(*spec.value);
  if (const Value* other = counterpart_of(spec, interface))
    std::ranges::copy(thresholds_for(*other), std::back_inserter(thresholds));
  if (spec.narrowest == DType::Bool) thresholds = {{0.5, false}};
  std::erase_if(thresholds, [](const Threshold& threshold) { return std::abs(threshold.value) > largest_threshold; });
  return thresholds;
}

void add_compared_values(const InputSpec& spec, const Interface& interface, std::vector<InputGoal>& goals) {
  if (!is_plain(spec.narrowest)) return;
  const std::string& name = spec.value->name;
  const auto fed_tensor = [&spec, &name](const Feeds& feeds) {
    return feeds.contains(name) ? feeds.at(name) : *spec.value->initializer();
  };
  for (const auto [threshold, is_equality] : thresholds_of(spec, interface)) {
    for (const int side : {0, -1, 1}) {
      const std::optional<double> number = number_beside(threshold, side, spec.narrowest);
      if (!number || (is_equality && side != 0)) continue;
      const std::string description = cat("input ", quote(name), " at ", brief(*number));
      const auto is_met_by = [=](const Feeds& feeds) {
        return std::ranges::any_of(fed_tensor(feeds).doubles(),
                                   [=](double fed) { return sign_of(fed - threshold) == side; });
      };
      const auto make_sample = [=](const Sample& base) {
        const Tensor tensor = fed_tensor(base.feeds);
        std::vector<double> numbers = tensor.doubles();
        if (!numbers.empty()) numbers[numbers.size() / 2] = *number;
        Sample sample{cat(base.description, ", with ", description), base.feeds};
        sample.feeds[name] = Tensor::from_doubles(tensor.dtype(), tensor.shape(), numbers);
        return sample;
      };
      goals.push_back({description, is_met_by, make_sample});
    }
  }
}

}  // namespace

std::vector<InputGoal> input_goals(const InputSpecs& specs, const Interface& interface, const Model& reference,
                                   const Model& other) {
  std::vector<InputGoal> goals;
  add_odd_sizes(specs, goals);
  for (const InputSpec& spec : specs) add_compared_values(spec, interface, goals);
  add_compared_sizes(specs, interface, reference, goals);
  add_compared_sizes(specs, interface, other, goals);
  std::set<std::string> descriptions;
  std::erase_if(goals, [&](const InputGoal& goal) { return !descriptions.insert(goal.description).second; });
  return goals;
}

std::vector<Sample> extreme_samples(const InputSpecs& specs, const Interface& interface, const Sample& base) {
  constexpr double margin = 30;  // a sigmoid is within 1e-13 of its limits there
  std::vector<Sample> samples;
  for (const int side : {0, -1, 1}) {
    const char* words = side == 0 ? "zero" : side < 0 ? "far below any threshold" : "far above any threshold";
    Sample& sample = samples.emplace_back(cat(base.description, ", all ", words), base.feeds);
    for (const InputSpec& spec : specs) {
      const auto fed = sample.feeds.find(spec.value->name);
      // A single number is a setting, such as the threshold itself.
      if (fed == sample.feeds.end() || !is_plain(spec.narrowest) || fed->second.size() < 2) continue;
      double reach = margin;
      for (const Threshold& threshold : thresholds_of(spec, interface))
        reach = std::max(reach, std::abs(threshold.value) + margin);
      const double fill =
          spec.narrowest == DType::Bool ? side : number_beside(side * reach, side, spec.narrowest).value_or(0);
      Tensor& tensor = fed->second;
      tensor = Tensor::from_doubles(tensor.dtype(), tensor.shape(), std::vector(tensor.size(), fill));
    }
  }
  return samples;
}

}  // namespace onnxcut::verify
