#include "infer/inference.h"

#include <algorithm>

namespace onnxcut {
namespace {

// Whether a value comes from what tensors hold, and not from shapes and constants alone.
bool reads_data(const Value* value) {
  constexpr size_t farthest = 128;
  std::vector<const Value*> pending = {value};
  for (size_t next = 0; next < pending.size() && next < farthest; ++next) {
    const Value* current = pending[next];
    if (!current || current->constant()) continue;
    const Node* producer = current->producer();
    if (!producer) return true;
    if (producer->is({Op::Shape, Op::Size})) continue;
    for (const Value* input : producer->inputs()) {
      if (input && !input->constant() && std::ranges::find(pending, input) == pending.end()) pending.push_back(input);
    }
  }
  return pending.size() > farthest;
}

bool is_sized_by_data(const Value* value) {
  return value && value->shape() &&
         std::ranges::any_of(*value->shape(), [](const Dim& dim) { return dim.depends_on(Origin::Data); });
}

}  // namespace

const Value& Inference::input(size_t index) const {
  require(node.input(index) != nullptr, "input ", index, " is missing");
  return *node.input(index);
}

const Shape& Inference::shape(size_t index) const {
  if (!input(index).shape()) throw Unknown();
  return *input(index).shape();
}

std::optional<Elements> Inference::elements(size_t index) const {
  const Value& value = input(index);
  if (value.facts.elements) return value.facts.elements;
  if (!value.constant() || value.constant()->size() > most_elements) return std::nullopt;
  const auto numbers = value.dtype() == DType::UInt64 ? std::nullopt : known_ints(&value);
  return numbers ? std::optional(to_dims(*numbers)) : std::nullopt;
}

Shape Inference::sizes_in(size_t index, Interval bounds) {
  if (auto sizes = elements(index)) return *sizes;
  Shape sizes;
  for (const auto& size : partial_elements(input(index))) sizes.push_back(size ? *size : unknown(bounds, index));
  return sizes;
}

int64_t Inference::axis() const {
  const auto found = normalize_axis(node.get_int("axis"), std::ssize(shape(0)));
  require(found.has_value(), "its axis does not exist in ", shape(0));
  return known(found);
}

void Inference::set_dtype(DType dtype) {
  for (Facts& facts : results) facts.type.dtype = dtype;
}

Dim Inference::unknown(Interval bounds, size_t first_operand) {
  const Values& inputs = node.inputs();
  const auto operands = std::span(inputs).subspan(std::min(first_operand, inputs.size()));
  const bool by_data = std::ranges::any_of(inputs, is_sized_by_data) || std::ranges::any_of(operands, reads_data);
  return mint(by_data ? Origin::Data : Origin::Unknown, bounds);
}

Dim Inference::mint(Origin origin, Interval bounds) {
  const auto first = std::ranges::find_if(node.outputs(), [](const Value* output) { return output != nullptr; });
  return minted_.emplace_back(Symbol{origin, {}, bounds, first == node.outputs().end() ? 0 : (*first)->id()});
}

bool Inference::has_minted(const Dim& dim) const {
  if (minted_.empty()) return false;
  return std::ranges::any_of(dim.symbols(), [this](const Dim& one) { return std::ranges::count(minted_, one) > 0; });
}

Dim Inference::unify(const Dim& a, const Dim& b) const {
  if (a == b) return a;
  require(!provably_ne(a, b), "the sizes ", a, " and ", b, " must be equal");
  const auto specificity = [](const Dim& dim) {
    return dim.is_constant() ? 2 : dim.depends_on(Origin::Unknown) ? 0 : 1;
  };
  return specificity(b) > specificity(a) ? b : a;
}

Shape Inference::broadcast_shapes(const Shape& a, const Shape& b) const {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : 1;
    const Dim y = back <= b.size() ? b[b.size() - back] : 1;
    const bool clash = x.is_constant() && y.is_constant() && x != y && x != 1 && y != 1;
    require(!clash, "the shapes ", a, " and ", b, " do not broadcast");
    result[result.size() - back] = broadcast(x, y);
  }
  return result;
}

}  // namespace onnxcut
