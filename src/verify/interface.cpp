#include "verify/interface.h"

#include <algorithm>

#include "analysis/walks.h"
#include "tensor/movement.h"

namespace onnxcut::verify {
namespace {

using Kind = InterfaceChange::Kind;

struct Endpoint {
  std::string name;
  Type type;
  Value* value;
  bool optional = false, is_filtered = false;
};

std::vector<Endpoint> inputs_of(const Model& model) {
  std::vector<Endpoint> inputs;
  for (Value* input : model.graph().inputs()) {
    inputs.push_back({input->name, input->facts.type, input, !is_fed(input)});
  }
  return inputs;
}

std::vector<Endpoint> outputs_of(const Model& model) {
  const ValueSet filtered = downstream_of(model.graph(), results_where(model, filters));
  std::vector<Endpoint> outputs;
  for (const Port& port : model.graph().ports()) {
    Value* value = model.graph().outputs()[outputs.size()];
    outputs.push_back({port.name, value->facts.type.is_known() ? value->facts.type : Type{port.declared.dtype}, value,
                       false, filtered.contains(value)});
  }
  return outputs;
}

bool may_equal(const Dim& a, const Dim& b) { return !a.is_constant() || !b.is_constant() || a == b; }

bool may_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return may_equal(x, y); });
}

Shape permuted(const Shape& shape, const Ints& permutation) {
  Shape result;
  for (const int64_t axis : permutation) result.push_back(shape[axis]);
  return result;
}

/// Pairs by name, then the rest in order if both sides have equally many left. An unpaired one gets null.
std::vector<std::pair<const Endpoint*, const Endpoint*>> paired(const std::vector<Endpoint>& first,
                                                                const std::vector<Endpoint>& second) {
  std::multimap<std::string_view, const Endpoint*> free;  // A model may list an output twice.
  for (const Endpoint& endpoint : second) free.emplace(endpoint.name, &endpoint);
  std::vector<std::pair<const Endpoint*, const Endpoint*>> pairs;
  std::vector<size_t> unpaired;
  for (const Endpoint& endpoint : first) {
    auto namesake = free.extract(endpoint.name);
    if (!namesake && !endpoint.optional) unpaired.push_back(pairs.size());
    pairs.emplace_back(&endpoint, namesake ? namesake.mapped() : nullptr);
  }
  std::vector<const Endpoint*> unmatched;
  for (const Endpoint& endpoint : second) {
    if (free.contains(endpoint.name) && !endpoint.optional) unmatched.push_back(&endpoint);
  }
  for (size_t i = 0; i < unmatched.size(); ++i) {
    if (unmatched.size() == unpaired.size()) {
      pairs[unpaired[i]].second = unmatched[i];
    } else {
      pairs.emplace_back(nullptr, unmatched[i]);
    }
  }
  return pairs;
}

std::optional<Kind> change_of_shape(const Shape& before, const Shape& after, bool is_input, bool is_filtered) {
  if (before.size() != after.size()) return Kind::Shape;
  // Fixed sizes must match axis by axis: mere compatibility would take [N,3,H,W] for [N,H,W,3].
  const auto same_pattern = [](const Dim& a, const Dim& b) { return a.constant() == b.constant(); };
  if (std::ranges::equal(before, after, same_pattern)) return std::nullopt;
  const std::vector<Ints> permutations = permutations_between(before, after);
  if (!permutations.empty() &&
      (!may_equal(before, after) || std::ranges::equal(permuted(before, permutations[0]), after, same_pattern))) {
    return Kind::Transposed;
  }
  if (!may_equal(before, after)) return Kind::Shape;
  if (is_filtered && !constants(before) && constants(after)) return Kind::Padded;
  return is_input ? std::optional(Kind::Resized) : std::nullopt;
}

std::vector<InterfaceChange> changes_of(const Endpoint* before, const Endpoint* after, bool is_input) {
  if (!before) return {{Kind::Added, is_input, after->name, "", to_string(after->type), is_input}};
  if (!after) {
    if (before->optional) return {};
    return {{Kind::Removed, is_input, before->name, to_string(before->type), "", !is_input}};
  }
  std::vector<InterfaceChange> changes;
  if (before->name != after->name) {
    changes.push_back({Kind::Renamed, is_input, before->name, before->name, after->name, true});
  }
  const Type &old = before->type, &now = after->type;
  if (old.dtype != now.dtype && old.is_known() && now.is_known()) {
    changes.push_back({Kind::Type, is_input, before->name, to_string(old.dtype), to_string(now.dtype), true});
  }
  if (const auto kind = old.shape && now.shape ? change_of_shape(*old.shape, *now.shape, is_input, before->is_filtered)
                                               : std::nullopt) {
    // Only a run can tell for sure what shape an output has.
    const bool breaks = is_input && *kind != Kind::Resized;
    changes.push_back({*kind, is_input, before->name, to_string(*old.shape), to_string(*now.shape), breaks});
  }
  return changes;
}

}  // namespace

std::vector<Ints> permutations_between(const Shape& from, const Shape& to) {
  const auto rank = std::ssize(from);
  if (from.size() != to.size() || rank < 2 || rank > 5) return {};
  std::vector<Ints> candidates;
  for (const int64_t channels : {1, 0}) {
    Ints to_last = iota(rank), to_first = iota(rank);
    std::rotate(to_last.begin() + channels, to_last.begin() + channels + 1, to_last.end());
    std::rotate(to_first.begin() + channels, to_first.end() - 1, to_first.end());
    candidates.insert(candidates.end(), {to_last, to_first});
  }
  for (Ints next = iota(rank); std::ranges::next_permutation(next).found;) candidates.push_back(next);
  std::vector<Ints> fitting;
  for (const Ints& candidate : candidates) {
    const Shape moved = permuted(from, candidate);
    const bool fits = std::ranges::equal(moved, to, {}, &Dim::constant, &Dim::constant);
    if (fits && candidate != iota(rank) && std::ranges::count(fitting, candidate) == 0) fitting.push_back(candidate);
  }
  return fitting;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype || !is_plain(dtype) || !is_plain(tensor.dtype())) return tensor;
  return is_float(tensor.dtype()) ? Tensor::from_doubles(dtype, tensor.shape(), tensor.doubles())
                                  : Tensor::from_ints(dtype, tensor.shape(), tensor.ints());
}

Interface::Interface(const Model& reference, const Model& other) {
  const auto first_inputs = inputs_of(reference), second_inputs = inputs_of(other);
  for (const auto& [before, after] : paired(first_inputs, second_inputs)) {
    if (before && after) inputs.push_back({before->value, after->value, {}});
    for (const InterfaceChange& change : changes_of(before, after, true)) {
      changes.push_back(change);
      if (change.kind == Kind::Transposed) {
        inputs.back().permutation = permutations_between(*before->type.shape, *after->type.shape)[0];
      }
      const bool reshaped = change.kind == Kind::Shape && after->type.is_static() && before->type.is_static() &&
                            without_ones(*before->type.shape) == without_ones(*after->type.shape);
      if (change.kind == Kind::Added || (change.kind == Kind::Shape && !reshaped)) obstacle = to_string(change);
    }
  }
  const auto first_outputs = outputs_of(reference), second_outputs = outputs_of(other);
  for (const auto& [before, after] : paired(first_outputs, second_outputs)) {
    if (before && after && before->name != after->name) output_names[after->name] = before->name;
    std::ranges::copy(changes_of(before, after, false), std::back_inserter(changes));
  }
}

Feeds Interface::adapt(const Feeds& feeds) const {
  Feeds adapted;
  for (const auto& [reference, other, permutation] : inputs) {
    const auto fed = feeds.find(reference->name);
    if (fed == feeds.end() && (other->initializer() || !reference->initializer())) continue;
    Tensor tensor = converted(fed == feeds.end() ? *reference->initializer() : fed->second, other->dtype());
    if (!permutation.empty()) tensor = transposed(tensor, permutation);
    const auto sizes = other->sizes();
    adapted[other->name] = sizes && element_count(*sizes) == tensor.size() ? tensor.reshaped(*sizes) : tensor;
  }
  return adapted;
}

}  // namespace onnxcut::verify
