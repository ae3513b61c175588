#include "analysis/affinity.h"

#include <algorithm>
#include <cmath>

#include "analysis/look_through.h"
#include "analysis/operators.h"
#include "ir/builtin_operators.h"

namespace onnxcut {
namespace {

const Value* second_operand(const Node& layer) { return layer.input(row_of(layer.op()).second_operand); }

/// At most `count` of them.
std::vector<double> first_elements(const Tensor& tensor, int64_t count) {
  const Ints shape{std::min(count, tensor.size())};
  return Tensor(tensor.dtype(), shape, tensor.first_bytes(byte_size(tensor.dtype(), shape))).doubles();
}

/// A matrix of 0, ±0.5 and ±1 was not trained: it sums, takes differences, or turns a box's centre into corners. The
/// first elements tell, so that no layer's weights are read whole.
bool is_fixed_formula(const Value& source) {
  if (source.dtype() == DType::Bool) return true;
  const Node* fill = source.producer_if(Op::ConstantOfShape);
  const Tensor* matrix = fill ? fill->find<Tensor>("value") : source.constant();
  // Reading a deferred tensor computes all of it, and only rewrites of large, trained weights are deferred.
  if (!matrix || !is_float(matrix->dtype()) || !is_plain(matrix->dtype()) || matrix->is_deferred()) return false;
  const auto is_simple = [](double number) { return number == 0 || std::abs(number) == 0.5 || std::abs(number) == 1; };
  if (!std::ranges::all_of(first_elements(*matrix, 1), is_simple)) return false;
  const std::vector<double> sample = first_elements(*matrix, 4096);
  // An untrained head may start at zero.
  return std::ranges::all_of(sample, is_simple) && std::ranges::count(sample, 0.0) < std::ssize(sample);
}

}  // namespace

Affinity Affinities::of(const Node& node) {
  Affinity strongest = own_affinity(node);
  for (const Graph* subgraph : node.subgraphs()) {
    for (const Node* inner : subgraph->nodes()) strongest = std::max(strongest, of(*inner));
  }
  const Function* function = is_standard(node.op()) ? nullptr : model_->function_of(node);
  if (!function) return strongest;
  if (functions_.emplace(function, Affinity::None).second) {
    for (const Node* inner : function->body->nodes()) strongest = std::max(strongest, of(*inner));
    functions_[function] = strongest;
  }
  return functions_[function];
}

Affinity Affinities::own_affinity(const Node& node) {
  using enum Op;
  if (selects(node) || has_trait(node.op(), Trait::PostProcessing)) return Affinity::Host;
  if (node.is({ScatterElements, ScatterND}) && follows_from_floats(node.input(1))) return Affinity::Host;
  const bool is_product = computes(node, {MatMul, Gemm, Einsum});
  if (!is_product && !has_trait(underlying_op(node), Trait::Layer)) return Affinity::None;
  const Value* weights = second_operand(node);
  if (!node.input(0) || !weights) return Affinity::None;
  // Distribution focal loss: one weight for each bin of a softmax gives a box's side.
  const Node* source = source_of(node.input(0))->producer();
  if (source && computes(*source, {Softmax}) && !is_data(weights) && long_axes(weights) == 1) return Affinity::Host;
  return !is_product || has_learned_matrix(node) ? Affinity::Network : Affinity::None;
}

bool Affinities::follows_from_floats(Value* indices) const {
  const auto integer_steps = [this](const Node& node) {
    if (node.graph().owner() && reads_only_shape(node)) return Values{};
    return node.output() && is_data(node.output()) && !is_float(node.output()->dtype()) ? operands_of(node) : Values{};
  };
  return indices && std::ranges::any_of(upstream({indices}, integer_steps),
                                        [this](const Value* x) { return is_float(x->dtype()) && is_data(x); });
}

bool Affinities::has_learned_matrix(const Node& product) {
  const Value *first = product.input(0), *second = second_operand(product);
  for (const Value* operand : {second, first}) {
    if (!is_data(operand)) return !is_fixed_formula(*source_of(operand));
  }
  // A function is handed its weights as inputs, and so is a model that was exported without them.
  return second->is_input() && !second->graph().owner() && second->rank().value_or(2) == 2;
}

bool Affinities::is_data(const Value* value) const {
  if (&value->graph() == &model_->graph()) return data_->contains(value);
  const Value* source = look_through(value, Through::Layouts | Through::Conversions);
  return &source->graph() == &model_->graph() ? data_->contains(source) : !source->constant();
}

const Value* Affinities::source_of(const Value* value) {
  std::vector<const Value*> path;
  for (; !sources_.contains(value) && value->producer() && hands_on(*value->producer(), Through::All);
       value = value->producer()->input(0)) {
    path.push_back(value);
  }
  const Value* source = sources_.try_emplace(value, value).first->second;
  for (const Value* passed : path) sources_.emplace(passed, source);
  return source;
}

}  // namespace onnxcut
