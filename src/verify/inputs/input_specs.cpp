#include <algorithm>

#include "verify/inputs/inputs.h"

namespace onnxcut::verify {
namespace {

/// Equivalence classes of dimensions that must be equal.
class Equalities {
 public:
  Dim resolved(Dim dim) const {
    for (auto found = stands_for_.find(dim); found != stands_for_.end(); found = stands_for_.find(dim))
      dim = found->second;
    return dim;
  }

  void join(const Dim& a, const Dim& b) {
    const Dim first = resolved(a), second = resolved(b);
    if (first == second) return;
    if (!second.is_constant()) {
      stands_for_[second] = first;
    } else if (!first.is_constant()) {
      stands_for_[first] = second;
    }
  }

  /// Exporters often give the past, the new tokens and the mask one name, so those go by what they count instead.
  void join_by_name(const Value& input, KvCache& cache) {
    if (!input.shape() || !input.declared.shape || input.declared.shape->size() != input.shape()->size()) return;
    const std::map<size_t, Tokens>& counts = cache.axes[&input];
    for (size_t axis = 0; axis < input.shape()->size(); ++axis) {
      const Dim& size = (*input.shape())[axis];
      const std::optional<Tokens> tokens = counts.contains(axis) ? std::optional(counts.at(axis)) : std::nullopt;
      if (tokens && !size.is_constant()) join(token_counts_.emplace(*tokens, size).first->second, size);
      if (tokens != Tokens::Past && tokens != Tokens::Total) join((*input.declared.shape)[axis], size);
    }
  }

 private:
  std::map<Dim, Dim, Dim::Less> stands_for_;
  std::map<Tokens, Dim> token_counts_;
};

}  // namespace

InputSpecs input_specs(const Model& reference, const Interface& interface, bool join_by_name) {
  Equalities equal;
  KvCache cache = find_kv_cache(reference);
  std::map<const Value*, const Value*> partners;
  for (const Value* input : reference.graph().inputs()) {
    if (join_by_name) equal.join_by_name(*input, cache);
  }
  for (const auto& [first, second, permutation] : interface.inputs) {
    cache.axes[second] = cache.axes[first];
    if (join_by_name) equal.join_by_name(*second, cache);
    partners[first] = second;
    if (!first->shape() || first->rank() != second->rank()) continue;
    for (size_t axis = 0; axis < second->shape()->size(); ++axis) {
      equal.join((*first->shape())[permutation.empty() ? axis : permutation[axis]], (*second->shape())[axis]);
    }
  }
  InputSpecs specs;
  for (Value* input : reference.graph().inputs()) {
    const Value* partner = partners.contains(input) ? partners[input] : nullptr;
    if (!input->sparse.empty() || (input->initializer() && !partner)) continue;
    InputSpec spec{input, input->facts.type.shape, input->dtype(), cache.axes[input]};
    if (partner && !spec.shape) spec.shape = partner->facts.type.shape;
    if (partner && is_float(input->dtype()) && is_integer(partner->dtype())) spec.narrowest = partner->dtype();
    for (size_t axis = 0; spec.shape && axis < spec.shape->size(); ++axis)
      (*spec.shape)[axis] = equal.resolved((*spec.shape)[axis]);
    specs.push_back(std::move(spec));
  }
  return specs;
}

InputSpecs input_specs(const Model& model) { return input_specs(model, Interface(model, model)); }

bool has_free_sizes(const InputSpecs& specs) {
  return std::ranges::any_of(specs, [](const InputSpec& spec) { return !spec.shape || !constants(*spec.shape); });
}

}  // namespace onnxcut::verify
