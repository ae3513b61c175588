// Data propagation: tracks the contents of the small integer tensors in which models compute shapes.
#include <algorithm>
#include <cmath>

#include "infer/inference.h"
#include "onnxcut/ops/views.h"
#include "ops/data_movement.h"
#include "tensor/movement.h"

namespace onnxcut {
namespace {

using Maybe = std::optional<Dim>;

Maybe truth(bool yes, bool no) { return yes || no ? Maybe(yes ? 1 : 0) : std::nullopt; }

// ONNX's integer division rounds toward zero.
Maybe divide(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (provably_lt(b, 0)) return divide(a * -1, b * -1);
  if (!provably_le(0, b)) return std::nullopt;
  if (provably_le(0, a)) return floor_div(a, b);
  return provably_le(a, 0) ? floor_div(a * -1, b) * -1 : exact_div(a, b);
}

Maybe remainder(const Node& mod, const Dim& a, const Dim& b) {
  if (mod.get_int("fmod") == 0) return provably_lt(0, b) ? Maybe(a - floor_div(a, b) * b) : std::nullopt;
  const Maybe quotient = divide(a, b);
  return quotient ? Maybe(a - *quotient * b) : std::nullopt;
}

Maybe combine(const Node& node, const Dim& a, const Dim& b) {
  switch (node.op()) {
    case Op::Add:
    case Op::ReduceSum: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul:
    case Op::ReduceProd: return a * b;
    case Op::Div: return divide(a, b);
    case Op::Mod: return remainder(node, a, b);
    case Op::And:
    case Op::Min:
    case Op::ReduceMin: return min(a, b);
    case Op::Or:
    case Op::Max:
    case Op::ReduceMax: return max(a, b);
    case Op::Equal: return truth(a == b, provably_ne(a, b));
    case Op::Xor: return truth(provably_ne(a, b), a == b);
    case Op::Less: return truth(provably_lt(a, b), provably_le(b, a));
    case Op::Greater: return truth(provably_lt(b, a), provably_le(a, b));
    case Op::LessOrEqual: return truth(provably_le(a, b), provably_lt(b, a));
    case Op::GreaterOrEqual: return truth(provably_le(b, a), provably_lt(a, b));
    default: return std::nullopt;
  }
}

// The output element for these input elements.
Maybe element_for(const Inference& in, const Elements& operands) {
  const Dim& a = operands[0];
  switch (in.node.op()) {
    case Op::Cast:
    case Op::CastLike: return in.results[0].type.dtype == DType::Bool ? truth(provably_ne(a, 0), a == 0) : a;
    case Op::Neg: return a * -1;
    case Op::Abs: return max(a, a * -1);
    case Op::Relu: return max(a, 0);
    case Op::Not: return 1 - a;
    case Op::Where: return a.is_constant() && operands.size() == 3 ? Maybe(operands[a == 0 ? 2 : 1]) : std::nullopt;
    default: break;
  }
  const bool takes_any_number = in.node.is({Op::Min, Op::Max}) || is_reduction(in.node.op());
  Maybe result = operands.size() > 1 || takes_any_number ? Maybe(a) : std::nullopt;
  for (size_t i = 1; result && i < operands.size(); ++i) result = combine(in.node, *result, operands[i]);
  return result;
}

// The element of an integer tensor that has just one.
Maybe only_element(const Value* value) {
  if (!value || !is_integer(value->dtype()) || !value->sizes() || element_count(*value->sizes()) != 1)
    return std::nullopt;
  if (value->facts.elements) return value->facts.elements->at(0);
  const std::optional<Ints> known = known_ints(value);
  return known ? Maybe(known->at(0)) : std::nullopt;
}

// Where(p < q, a, b) is min(a, b) if a - b = p - q, and max(a, b) if a - b = q - p.
Maybe extreme_by_comparison(const Node& where) {
  const Node* test = where.input(0)->producer();
  bool picks_less = true;
  for (; test && (test->op() == Op::Not || is_reshaping(test->op())); test = test->input(0)->producer())
    picks_less ^= test->op() == Op::Not;
  if (!test || !test->is({Op::Greater, Op::GreaterOrEqual, Op::Less, Op::LessOrEqual})) return std::nullopt;
  picks_less ^= test->is({Op::Greater, Op::GreaterOrEqual});
  const Maybe p = only_element(test->input(0)), q = only_element(test->input(1));
  const Maybe a = only_element(where.input(1)), b = only_element(where.input(2));
  if (!p || !q || !a || !b || (*a - *b != *p - *q && *a - *b != *q - *p)) return std::nullopt;
  return (*a - *b == *p - *q) == picks_less ? min(*a, *b) : max(*a, *b);
}

// An omitted bound leaves x as it is.
Maybe clipped(const Node& clip, const std::function<Maybe(const Value*)>& number_in) {
  Maybe x = clip.opset() >= 11 ? number_in(clip.input(0)) : std::nullopt;
  for (const size_t side : {1, 2}) {
    const Maybe bound = x && clip.input(side) ? number_in(clip.input(side)) : x;
    x = bound ? Maybe(side == 1 ? max(*x, *bound) : min(*x, *bound)) : std::nullopt;
  }
  return x;
}

// The one whole number that a float32 holds exactly. Before opset 12, Min and Max of sizes have to pass through floats.
Maybe whole_number_in(const Value* value, int depth = 6) {
  constexpr int64_t largest_exact = 1 << 24;
  const auto sizes = value && value->dtype() == DType::Float32 ? value->sizes() : std::nullopt;
  if (!sizes || element_count(*sizes) != 1 || depth == 0) return std::nullopt;
  const Node* node = value->producer();
  Maybe result;
  if (value->constant()) {
    const double number = value->constant()->doubles()[0];
    if (std::abs(number) <= largest_exact && number == std::floor(number)) result = static_cast<int64_t>(number);
  } else if (node && node->op() == Op::Cast && node->input(0)->facts.elements) {
    result = node->input(0)->facts.elements->at(0);
  } else if (node && node->op() == Op::Relu) {
    if (const Maybe x = whole_number_in(node->input(0), depth - 1)) result = max(*x, 0);
  } else if (node && node->op() == Op::Clip) {
    result = clipped(*node, [depth](const Value* operand) { return whole_number_in(operand, depth - 1); });
  } else if (node && node->is({Op::Add, Op::Max, Op::Min, Op::Sub}) && node->inputs().size() == 2) {
    const Maybe a = whole_number_in(node->input(0), depth - 1);
    const Maybe b = a ? whole_number_in(node->input(1), depth - 1) : std::nullopt;
    if (b) result = combine(*node, *a, *b);
  }
  return result && result->bounds().low >= -largest_exact && result->bounds().high <= largest_exact ? result
                                                                                                    : std::nullopt;
}

// tf2onnx compares a loop's counter as a float.
Maybe compared_whole_numbers(const Node& test) {
  const Maybe a = whole_number_in(test.input(0));
  const Maybe b = a ? whole_number_in(test.input(1)) : std::nullopt;
  return b ? combine(test, *a, *b) : std::nullopt;
}

// And(false, x) and Or(true, x) are known without x.
Maybe short_circuited(const Node& node) {
  const Dim decisive = node.op() == Op::Or ? 1 : 0;
  const auto decides = [&](const Value* input) {
    return input && input->facts.elements ? input->facts.elements == Elements{decisive}
                                          : input && scalar_value(input) == *decisive.constant();
  };
  return std::ranges::any_of(node.inputs(), decides) ? Maybe(decisive) : std::nullopt;
}

// Adds a tensor's elements to a list, and gives their places there.
template <class Element>
Tensor append_to(std::vector<Element>& pool, const std::vector<Element>& elements, const Ints& shape) {
  Ints places = iota(std::ssize(elements));
  for (int64_t& place : places) place += std::ssize(pool);
  pool.insert(pool.end(), elements.begin(), elements.end());
  return Tensor::of(shape, places);
}

// Lets the kernels that move constants move symbolic elements too: they get tensors of indices into this pool.
class ElementPool {
 public:
  explicit ElementPool(const Inference& in) : in_(in) {}

  Tensor indices(size_t input) { return append_to(pool_, known(in_.elements(input)), known(in_.input(input).sizes())); }

  Elements elements(const Tensor& moved) const {
    Elements result;
    for (const int64_t place : moved.ints()) result.push_back(pool_.at(place));
    return result;
  }

 private:
  const Inference& in_;
  Elements pool_;
};

std::optional<Elements> elementwise(const Inference& in, const Ints& shape) {
  const size_t arity = is_broadcasting(in.node.op()) ? in.node.inputs().size() : 1;
  ElementPool pool(in);
  std::vector<Elements> inputs;
  for (size_t i = 0; i < arity; ++i) inputs.push_back(pool.elements(expanded(pool.indices(i), shape)));
  Elements result;
  for (size_t place = 0; place < inputs[0].size(); ++place) {
    Elements operands;
    for (const Elements& input : inputs) operands.push_back(input[place]);
    const Maybe element = element_for(in, operands);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

Elements one_hot(const Inference& in, const Ints& shape) {
  const Ints indices = known(constants(known(in.elements(0))));
  const Elements off_on = known(in.elements(2));
  if (indices.size() != 1 || off_on.size() != 2 || indices[0] < 0) throw Inference::Unknown();
  Elements result(element_count(shape), off_on[0]);
  if (indices[0] < std::ssize(result)) result[indices[0]] = off_on[1];
  return result;
}

Elements compress(const Inference& in) {
  const Elements all = known(in.elements(0));
  const Ints flags = known(constants(known(in.elements(1))));
  Elements kept;
  for (size_t i = 0; i < std::min(all.size(), flags.size()); ++i) {
    if (flags[i] != 0) kept.push_back(all[i]);
  }
  return kept;
}

Elements range(const Inference& in, int64_t count) {
  const Elements start = known(in.elements(0));
  const Elements step = known(in.elements(2));
  Elements result;
  for (int64_t i = 0; i < count; ++i) result.push_back(start.at(0) + step.at(0) * i);
  return result;
}

bool are_elements_known(const Inference& in, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const Value* input = in.node.input(i);
    const bool is_small_constant = input && input->constant() && input->constant()->size() <= most_elements;
    if (!input || (!input->facts.elements && (!is_small_constant || is_float(input->dtype())))) return false;
  }
  return count > 0;
}

// What is known of each element of a small integer tensor. `visits` bounds the search.
std::vector<Maybe> trace_elements(const Value& value, int& visits) {
  const auto sizes = value.sizes();
  if (!sizes || !provably_le(product(*value.shape()), most_elements)) throw Inference::Unknown();
  if (value.facts.elements) return {value.facts.elements->begin(), value.facts.elements->end()};
  if (const auto numbers = known_ints(&value)) return {numbers->begin(), numbers->end()};
  std::vector<Maybe> result(element_count(*sizes));
  const Node* node = --visits > 0 ? value.producer() : nullptr;
  if (!node || !node->input(0) || node->input(0)->dtype() != value.dtype()) return result;
  if (node->op() == Op::Cast) return trace_elements(*node->input(0), visits);
  if (!can_move_data(node->op())) return result;
  std::vector<Maybe> pool;
  std::vector<Tensor> sources;
  for (const Value* input : node->op() == Op::Concat ? node->inputs() : Values{node->input(0)}) {
    if (!input || !input->sizes() || !provably_le(product(*input->shape()), most_elements)) return result;
    sources.push_back(append_to(pool, trace_elements(*input, visits), *input->sizes()));
  }
  const auto places = move_data(*node, sources, *sizes);
  if (places && places->size() == std::ssize(result)) {
    std::ranges::transform(places->ints(), result.begin(), [&pool](int64_t place) { return pool.at(place); });
  }
  return result;
}

}  // namespace

std::vector<Maybe> partial_elements(const Value& value) {
  int visits = 32;
  return trace_elements(value, visits);
}

std::optional<Elements> infer_elements(const Inference& in) {
  const Node& node = in.node;
  const Ints shape = known(constants(known(in.results[0].type.shape)));
  const int64_t count = element_count(shape);
  if (node.op() == Op::Constant) return to_dims(known(tensor_of(node)).ints());
  if (node.op() == Op::ConstantOfShape) {
    const Ints fill = node.find<Tensor>("value")->ints();
    return fill.size() == 1 ? std::optional(Elements(count, fill[0])) : std::nullopt;
  }
  const DType dtype = in.results[0].type.dtype;
  if (node.op() == Op::Cast && (dtype == DType::Int32 || dtype == DType::Int64)) {
    if (const Maybe number = whole_number_in(node.input(0))) return Elements{*number};
  }
  if (node.is({Op::Clip, Op::Where})) {
    if (const Maybe bounded = node.op() == Op::Clip ? clipped(node, only_element) : extreme_by_comparison(node))
      return Elements(count, *bounded);
  }
  if (node.is({Op::Equal, Op::Greater, Op::GreaterOrEqual, Op::Less, Op::LessOrEqual})) {
    if (const Maybe holds = compared_whole_numbers(node)) return Elements{*holds};
  }
  if (node.is({Op::And, Op::Or})) {
    if (const Maybe holds = short_circuited(node)) return Elements(count, *holds);
  }
  if (!are_elements_known(in, is_broadcasting(node.op()) || node.op() == Op::Concat ? node.inputs().size() : 1)) {
    return std::nullopt;
  }
  if (is_reshaping(node.op())) return in.elements(0);
  if (is_elementwise(node.op()) || node.op() == Op::CastLike) return elementwise(in, shape);
  if (node.is({Op::ReduceMax, Op::ReduceMin, Op::ReduceProd, Op::ReduceSum})) {
    const Elements operands = known(in.elements(0));
    return count == 1 && !operands.empty() ? std::optional(Elements{known(element_for(in, operands))}) : std::nullopt;
  }
  if (node.op() == Op::Compress && shape.size() == 1) return compress(in);
  if (node.op() == Op::OneHot) return one_hot(in, shape);
  if (node.op() == Op::Range) return range(in, count);
  if (!can_move_data(node.op())) return std::nullopt;
  ElementPool pool(in);
  std::vector<Tensor> sources;
  for (size_t i = 0; i < (node.op() == Op::Concat ? node.inputs().size() : 1); ++i) sources.push_back(pool.indices(i));
  return pool.elements(known(move_data(node, sources, shape)));
}

}  // namespace onnxcut
