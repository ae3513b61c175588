#include "onnxcut/infer/range.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "infer/range_step.h"
#include "ir/builtin_operators.h"
#include "onnxcut/ops/views.h"

namespace onnxcut {
namespace {

using RangeOf = std::function<ValueRange(const Value*)>;

// Integers up to here are exact as doubles, and no tensor has as many elements.
constexpr double largest_index = 1e15;

template <class Operation>
ValueRange corners(ValueRange a, ValueRange b, Operation operation) {
  const auto results = {operation(a.low, b.low), operation(a.low, b.high), operation(a.high, b.low),
                        operation(a.high, b.high)};
  if (std::ranges::any_of(results, [](double result) { return std::isnan(result); })) return {};
  return {std::min(results), std::max(results)};
}

// Rounding keeps order, so a float's bounds are rounded as it is; an integer that may wrap has none.
ValueRange as_stored(ValueRange range, DType dtype) {
  if (dtype == DType::Float64) return range;
  if (dtype == DType::Float32) return {static_cast<float>(range.low), static_cast<float>(range.high)};
  if (!is_integer(dtype)) return {};
  const double most = std::min(std::exp2(bit_width(dtype) - (is_signed(dtype) ? 1 : 0)) - 1, 4 * largest_index);
  const bool fits = range.high <= most && range.low >= (is_signed(dtype) ? -most : 0);
  return fits ? ValueRange{std::trunc(range.low), std::trunc(range.high)} : ValueRange{};
}

ValueRange range_of_type(DType dtype) {
  if (!is_integer(dtype)) return {};
  const double count = bit_width(dtype) < 64 ? std::exp2(bit_width(dtype)) : infinity;
  return is_signed(dtype) ? ValueRange{-count / 2, count / 2 - 1} : ValueRange{0, count - 1};
}

ValueRange indices_into(const Value* tensor) {
  if (!tensor || !tensor->shape()) return {0, largest_index};
  double high = 0;
  for (const Dim& size : *tensor->shape()) high = std::max(high, static_cast<double>(size.bounds().high) - 1);
  return {0, std::min(high, largest_index)};
}

ValueRange constant_range(const Tensor& tensor) {
  // Rules ask often, and larger constants are weights or anchors, whose range proves nothing.
  const int64_t largest_read = is_float(tensor.dtype()) ? 1 << 9 : 1 << 15;
  if (!is_plain(tensor.dtype()) || tensor.size() > largest_read) return {};
  ValueRange range{infinity, -infinity};
  // In this order of operands, NaN is passed over.
  for (const double number : tensor.doubles()) range = {std::min(range.low, number), std::max(range.high, number)};
  if (range.low > range.high) return {0, 0};
  return is_integer(tensor.dtype()) ? as_stored(range, tensor.dtype()) : range;
}

const Value* operand(const Value& output, size_t index) { return output.producer()->input(index); }

ValueRange hull_of(const Values& values, const RangeOf& range) {
  ValueRange result = range(values.empty() ? nullptr : values[0]);
  for (const Value* value : values) result = hull(result, range(value));
  return result;
}

// The functions below bound one output of a node, and are attached to the rows of the registry.

ValueRange moved(const Value& output, const RangeOf& range) { return range(operand(output, 0)); }

ValueRange joined(const Value& output, const RangeOf& range) { return hull_of(output.producer()->inputs(), range); }

template <size_t first, size_t second>
ValueRange between(const Value& output, const RangeOf& range) {
  return hull_of({output.producer()->input(first), output.producer()->input(second)}, range);
}

ValueRange branched(const Value& output, const RangeOf& range) {
  Values results;
  for (const Graph* branch : output.producer()->subgraphs()) results.push_back(branch->outputs().at(output.index()));
  return hull_of(results, range);
}

template <size_t input>
ValueRange indices(const Value& output, const RangeOf& /*range*/) {
  return indices_into(operand(output, input));
}

ValueRange top_k(const Value& output, const RangeOf& range) {
  return output.index() == 0 ? moved(output, range) : indices<0>(output, range);
}

ValueRange sizes(const Value& /*output*/, const RangeOf& /*range*/) { return {0, largest_index}; }

ValueRange filled(const Value& output, const RangeOf& /*range*/) {
  const auto* fill = output.producer()->find<Tensor>("value");
  return fill ? constant_range(*fill) : ValueRange{0, 0};
}

ValueRange cast(const Value& output, const RangeOf& range) {
  const Value* input = operand(output, 0);
  // NaN becomes any integer.
  const bool may_lose_nan = input && is_float(input->dtype()) && !is_float(output.dtype());
  return may_lose_nan ? ValueRange{} : as_stored(range(input), output.dtype());
}

ValueRange probability(const Value& /*output*/, const RangeOf& /*range*/) {
  constexpr double slack = 1e-3;  // The runtimes' quick approximations overshoot a little.
  return {-slack, 1 + slack};
}

ValueRange non_negative(const Value& /*output*/, const RangeOf& /*range*/) { return {0, infinity}; }

ValueRange rectified(const Value& output, const RangeOf& range) {
  return {0, std::max(range(operand(output, 0)).high, 0.0)};
}

ValueRange rounded(const Value& output, const RangeOf& range) {
  const ValueRange input = range(operand(output, 0));
  return {std::floor(input.low), std::ceil(input.high)};
}

ValueRange clipped(const Value& output, const RangeOf& range) {
  const auto bounds = clip_bounds_of(*output.producer());
  if (!bounds || !(bounds->low <= bounds->high)) return {};
  const ValueRange input = range(operand(output, 0));
  return {std::clamp(input.low, bounds->low, bounds->high), std::clamp(input.high, bounds->low, bounds->high)};
}

// Integers only, as in a count of the elements of a mask.
ValueRange summed(const Value& output, const RangeOf& range) {
  const Value* input = operand(output, 0);
  const auto shape = is_integer(output.dtype()) && input ? input->sizes() : std::nullopt;
  if (!shape) return {};
  double count = 1;
  for (const int64_t size : *shape) count *= static_cast<double>(size);
  return as_stored(corners(range(input), {0, count}, std::multiplies()), output.dtype());
}

ValueRange extreme(const Value& output, const RangeOf& range) {
  const Node& node = *output.producer();
  ValueRange result = range(node.input(0));
  const auto pick = [&node](double a, double b) { return node.op() == Op::Min ? std::min(a, b) : std::max(a, b); };
  for (const Value* input : node.inputs()) {
    const ValueRange other = range(input);
    result = {pick(result.low, other.low), pick(result.high, other.high)};
  }
  return result;
}

ValueRange arithmetic(const Value& output, const RangeOf& range) {
  const Node& node = *output.producer();
  const DType dtype = output.dtype();
  const ValueRange a = range(node.input(0));
  const ValueRange b = range(node.input(1));
  switch (node.op()) {
    case Op::Add: return as_stored(corners(a, b, std::plus()), dtype);
    case Op::Sub: return as_stored(corners(a, b, std::minus()), dtype);
    case Op::Mul: return as_stored(corners(a, b, std::multiplies()), dtype);
    case Op::Div: return b.low > 0 ? as_stored(corners(a, b, std::divides()), dtype) : ValueRange{};
    default: return b.low > 0 && (a.low >= 0 || node.get_int("fmod") == 0) ? ValueRange{0, b.high} : ValueRange{};
  }
}

void attach_ranges() {
  attach_range(standard_operators_with(Trait::MovesData), moved);
  attach_range({Op::Cast}, cast);  // Unlike the others that move data, it changes the type.
  attach_range({Op::Concat}, joined);
  attach_range({Op::Where}, between<1, 2>);
  attach_range({Op::Range}, between<0, 1>);
  attach_range({Op::If}, branched);
  attach_range({Op::ArgMax, Op::ArgMin, Op::NonZero}, indices<0>);
  attach_range({Op::NonMaxSuppression}, indices<1>);
  attach_range({Op::TopK}, top_k);
  attach_range({Op::Shape, Op::Size}, sizes);
  attach_range({Op::ConstantOfShape}, filled);
  attach_range({Op::Sigmoid, Op::Softmax}, probability);
  attach_range({Op::Exp, Op::Sqrt}, non_negative);
  attach_range({Op::Relu}, rectified);
  attach_range({Op::Ceil, Op::Floor, Op::Round}, rounded);
  attach_range({Op::Clip}, clipped);
  attach_range({Op::CumSum, Op::ReduceSum}, summed);
  attach_range({Op::Max, Op::Min}, extreme);
  attach_range({Op::Add, Op::Div, Op::Mod, Op::Mul, Op::Sub}, arithmetic);
}

void attach_ranges_once() {
  static std::once_flag attached;
  std::call_once(attached, attach_ranges);
}

class Analysis {
 public:
  ValueRange range(const Value* value) {
    constexpr size_t most_visited = 512;
    if (!value) return {};
    if (value->dtype() == DType::Bool) return {0, 1};
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    if (value->constant()) return known_[value] = constant_range(*value->constant());
    const ValueRange any = range_of_type(value->dtype());
    if (!value->producer() || known_.size() >= most_visited) return any;
    known_[value] = any;
    const RangeFunction derive = operator_of(value->producer()->op()).range;
    const ValueRange result = derive ? derive(*value, [this](const Value* other) { return range(other); }) : any;
    return known_[value] = {std::max(result.low, any.low), std::min(result.high, any.high)};
  }

 private:
  absl::flat_hash_map<const Value*, ValueRange> known_;
};

}  // namespace

ValueRange range_from_operands(const Value& output, const RangeOf& range) {
  attach_ranges_once();
  const ValueRange any = range_of_type(output.dtype());
  const RangeFunction derive = operator_of(output.producer()->op()).range;
  const ValueRange result = derive ? derive(output, range) : any;
  return {std::max(result.low, any.low), std::min(result.high, any.high)};
}

ValueRange range_of(const Value* value) {
  attach_ranges_once();
  return Analysis().range(value);
}

}  // namespace onnxcut
