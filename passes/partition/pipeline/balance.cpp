#include "partition/pipeline/balance.h"

#include <algorithm>
#include <cmath>

#include "analysis/kv_cache.h"
#include "analysis/operators.h"
#include "base/messages.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ir/registry.h"
#include "verify/inputs/sizes.h"

namespace onnxcut::pipeline {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

/// A stage costs the square of its weight, in equal shares. Moving an eighth of a share from one stage to the next then
/// costs this much, and is worth it where that halves the bytes that cross.
constexpr double cost_of_doubling = 2.0 / 64;
/// More than any imbalance, so that attention is cut only where nothing else can be.
constexpr double cost_of_cutting_attention = 1e9;
/// Places that are closer than this part of all weights count as one, which bounds the search.
constexpr double resolution = 1.0 / 2048;

Model at_usual_sizes(const Model& model) {
  constexpr int64_t side = 224, shortening = usual_count(Tokens::Total) - 16;
  Model sized = model.clone();
  const verify::InputSpecs specs = verify::input_specs(sized);
  std::vector<Ints> sizes = verify::usual_sizes(specs, side);
  for (size_t i = 0; i < specs.size(); ++i) {
    // The mask crosses nearly every cut, and at a long context it would hide how they differ.
    for (const auto& [axis, tokens] : specs[i].token_axes) {
      if (tokens != Tokens::New && !specs[i].shape->at(axis).is_constant()) sizes[i][axis] -= shortening;
    }
    if (specs[i].shape) specs[i].value->declared.shape = to_dims(sizes[i]);
  }
  infer_shapes(sized);
  return sized;
}

Values all_values(const Model& model) {
  Values values;
  for (const Graph* graph : model.graph().all_graphs())
    std::ranges::copy(defined_values(*graph), std::back_inserter(values));
  return values;
}

/// The cost of cutting before each node.
std::vector<double> cut_costs(const std::vector<Node*>& nodes, const ValueSet& varying, const Traffic& traffic) {
  // An input goes straight to the first stage that reads it.
  Values values;
  std::unordered_map<const Value*, std::pair<size_t, size_t>> lifetimes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Values& touched : {operands_of(*nodes[i]), results_of(*nodes[i])}) {
      for (Value* value : touched) {
        if (!varying.contains(value)) continue;
        if (lifetimes.try_emplace(value, i, i).second) values.push_back(value);
        lifetimes[value].second = i;
      }
    }
  }
  struct Alive {
    int64_t bytes = 0, barred = 0, inside_attention = 0;
  };
  constexpr double most_bytes = 1e12;
  std::vector<Alive> changes(nodes.size() + 1);
  for (const Value* value : values) {
    const std::pair<size_t, size_t> lifetime = lifetimes.at(value);
    const std::optional<double> bytes = traffic.bytes_of(value);
    for (const auto& [place, sign] : {std::pair(lifetime.first + 1, 1), std::pair(lifetime.second + 1, -1)}) {
      changes[place].bytes += sign * static_cast<int64_t>(std::min(bytes.value_or(0), most_bytes));
      changes[place].barred += bytes ? 0 : sign;
      changes[place].inside_attention += traffic.is_inside_attention(value) ? sign : 0;
    }
  }
  std::vector<double> costs;
  Alive alive;
  for (const Alive& change : changes) {
    alive = {alive.bytes + change.bytes, alive.barred + change.barred,
             alive.inside_attention + change.inside_attention};
    const double cost = cost_of_doubling * std::log2(static_cast<double>(alive.bytes + 1));
    costs.push_back(alive.barred > 0 ? never : alive.inside_attention > 0 ? cost + cost_of_cutting_attention : cost);
  }
  costs.back() = 0;
  return costs;
}

/// The start, the cheapest place between each two weights, and the end.
std::vector<size_t> places_to_cut(const std::vector<Values>& weights, const std::vector<double>& costs) {
  std::vector<double> before{0};
  for (const Values& of_node : weights) before.push_back(before.back() + bytes_of(of_node));
  const double step = before.back() * resolution;
  std::vector<size_t> places{0};
  double start = 0;  // the weight before the first place of those that `places.back()` was chosen from
  for (size_t i = 1; i < weights.size() && before[i] + step < before.back(); ++i) {
    if (costs[i] == never) continue;
    if (before[i] > start + step) {
      places.push_back(i);
      start = before[i];
    } else if (places.size() > 1 && costs[i] < costs[places.back()]) {
      places.back() = i;
    }
  }
  places.push_back(weights.size());
  return places;
}

/// For each later place, the bytes of the weights from `places[first]` up to it. A shared weight counts once.
std::vector<double> weights_from(size_t first, const std::vector<size_t>& places, const std::vector<Values>& weights) {
  std::vector<double> sums(places.size());
  ValueSet counted;
  for (size_t last = first + 1; last < places.size(); ++last) {
    sums[last] = sums[last - 1];
    for (size_t i = places[last - 1]; i < places[last]; ++i) {
      for (const Value* weight : weights[i])
        sums[last] += counted.insert(weight).second ? static_cast<double>(weight->constant()->byte_size()) : 0;
    }
  }
  return sums;
}

}  // namespace

Traffic::Traffic(const Model& model, const ValueSet& varying) {
  constexpr int64_t unknown_size = 128;
  const Model sized = at_usual_sizes(model);
  const Values values = all_values(model), counterparts = all_values(sized);
  for (size_t i = 0; i < values.size(); ++i) {
    const Type& proven = values[i]->facts.type;
    const Type& type = counterparts.at(i)->shape() ? counterparts[i]->facts.type : values[i]->declared;
    if (!type.shape || type.dtype == DType::Undefined || !(proven.shape || values[i]->declared.shape)) continue;
    double& bytes = bytes_[values[i]] = std::max<double>(bit_width(type.dtype) / 8.0, 1);
    for (const Dim& size : *type.shape)
      bytes *= static_cast<double>(size.constant().value_or(std::min(size.bounds().high, unknown_size)));
  }

  for (const Value* input : find_kv_cache(model).tensors) {
    bytes_.erase(input);
    attention_.insert(input);
  }
  for (const Node* node : model.graph().all_nodes()) {
    const auto is_inside = [this](const Value* operand) { return is_inside_attention(operand); };
    if (reads_only_shape(*node) || !node->subgraphs().empty() || std::ranges::none_of(node->inputs(), is_inside))
      continue;
    const auto is_matrix = [](const Value* weight) { return long_axes(weight) > 1; };
    const bool projects =
        has_trait(underlying_op(*node), Trait::Layer) && std::ranges::any_of(weights_of(*node, varying), is_matrix);
    if (!projects) std::ranges::copy(results_of(*node), std::inserter(attention_, attention_.end()));
  }
}

std::optional<double> Traffic::bytes_of(const Value* value) const {
  const auto found = bytes_.find(value);
  return found == bytes_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<size_t> balanced_ends(const std::vector<Node*>& nodes, size_t count, const ValueSet& varying,
                                  const Traffic& traffic) {
  std::vector<Values> weights;
  for (const Node* node : nodes) weights.push_back(weights_of(*node, varying));
  const std::vector<double> costs = cut_costs(nodes, varying, traffic);
  const std::vector<size_t> places = places_to_cut(weights, costs);
  if (places.size() <= count) {
    throw RequestError("the model's weights can be divided into ", count_of(places.size() - 1, "part"),
                       " at most, not ", count);
  }

  // best[n][j] is the cheapest way to have n stages end at places[j].
  struct Way {
    double cost = never;
    size_t previous = 0;
  };
  std::vector best(count + 1, std::vector<Way>(places.size()));
  best[0][0].cost = 0;
  const double share = std::max(weights_from(0, places, weights).back(), 1.0) / static_cast<double>(count);
  for (size_t first = 0; first + 1 < places.size(); ++first) {
    const std::vector<double> sums = weights_from(first, places, weights);
    for (size_t stage = 1; stage <= count; ++stage) {
      const double so_far = best[stage - 1][first].cost;
      for (size_t last = first + 1; so_far != never && last < places.size(); ++last) {
        const double shares = sums[last] / share, cost = so_far + shares * shares + costs[places[last]];
        if (cost < best[stage][last].cost) best[stage][last] = {cost, first};
      }
    }
  }
  std::vector<size_t> ends(count);
  for (size_t stage = count, last = places.size() - 1; stage > 0; last = best[stage--][last].previous)
    ends[stage - 1] = places[last];
  return ends;
}

}  // namespace onnxcut::pipeline
