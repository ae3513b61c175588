// Starting ONNX Runtime takes longer than simplifying most models, whose constants need no more than this.
// A double holds every float32 and every integer up to 2^53. Rounding its sum, product, quotient or square root to
// float32 gives the same as computing in float32.
#include "eval/exact_arithmetic.h"

#include <algorithm>
#include <cmath>

#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tensor/movement.h"

namespace onnxcut::eval {
namespace {

using Numbers = std::vector<double>;

constexpr int64_t most_elements = 1 << 20;
/// The mark of a result that is left to the runtime.
constexpr double undecided = NAN;

bool is_known_type(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Int64 || dtype == DType::Int32 || dtype == DType::Bool;
}

bool fits(const Numbers& numbers, DType dtype) {
  const double largest = dtype == DType::Int64 ? 0x1p53 - 1 : dtype == DType::Int32 ? 0x1p31 - 1 : INFINITY;
  return std::ranges::all_of(numbers, [largest](double x) { return std::abs(x) <= largest; });
}

/// Runtimes differ on which of 0 and -0 is the larger.
double extreme(bool largest, double a, double b) {
  if (std::isnan(a) || (a == b && std::signbit(a) != std::signbit(b))) return undecided;
  return largest ? std::max(a, b) : std::min(a, b);
}

/// Only square roots and their reciprocals, as in attention's scale. Other powers are as good as the C library is.
double power(double base, double exponent) {
  if (base <= 0 || std::abs(exponent) != 0.5) return undecided;
  return exponent > 0 ? std::sqrt(base) : 1 / std::sqrt(base);
}

using Elementwise = double (*)(double a, double b, double c);

Elementwise formula_of(const Node& node) {
  using enum Op;
  const bool is_whole = is_integer(node.output()->dtype());
  // clang-format off
  switch (node.op()) {
    case Add: return [](double a, double b, double) { return a + b; };
    case Sub: return [](double a, double b, double) { return a - b; };
    case Mul: return [](double a, double b, double) { return a * b; };
    case Div: return is_whole ? +[](double a, double b, double) { return (a - std::fmod(a, b)) / b; }
                              : +[](double a, double b, double) { return a / b; };
    case Pow: return [](double a, double b, double) { return power(a, b); };
    case Max: return [](double a, double b, double) { return extreme(true, a, b); };
    case Min: return [](double a, double b, double) { return extreme(false, a, b); };
    case Equal: return [](double a, double b, double) { return a == b ? 1.0 : 0.0; };
    case Greater: return [](double a, double b, double) { return a > b ? 1.0 : 0.0; };
    case Less: return [](double a, double b, double) { return a < b ? 1.0 : 0.0; };
    case Where: return [](double a, double b, double c) { return a != 0 ? b : c; };
    case Not: return [](double a, double, double) { return 1 - a; };
    case Neg: return [](double a, double, double) { return -a; };
    case Reciprocal: return [](double a, double, double) { return 1 / a; };
    case Sqrt: return [](double a, double, double) { return std::sqrt(a); };
    case Floor: return [](double a, double, double) { return std::floor(a); };
    case Ceil: return [](double a, double, double) { return std::ceil(a); };
    case Cast: return [](double a, double, double) { return a; };
    default: return nullptr;
  }
  // clang-format on
}

std::optional<Numbers> elementwise(const Node& node, const Ints& shape) {
  const Elementwise formula = formula_of(node);
  const size_t count = node.inputs().size();
  if (!formula || (node.is({Op::Max, Op::Min}) && count != 2) ||
      (node.op() == Op::Pow && !is_float(node.output()->dtype())))
    return std::nullopt;
  std::array<Numbers, 3> operands;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& tensor = *node.input(i)->constant();
    operands.at(i) = (tensor.size() == 1 || tensor.shape() == shape ? tensor : expanded(tensor, shape)).doubles();
    if (!fits(operands[i], tensor.dtype())) return std::nullopt;
  }
  Numbers results(element_count(shape));
  for (size_t i = 0; i < results.size(); ++i) {
    const auto at = [i](const Numbers& numbers) { return numbers.empty() ? 0 : numbers[numbers.size() > 1 ? i : 0]; };
    results[i] = formula(at(operands[0]), at(operands[1]), at(operands[2]));
  }
  return results;
}

/// Runtimes add the step again and again, and round the count in different ways. Both are exact for small whole
/// numbers.
std::optional<Tensor> range(const Node& node) {
  const auto operand = [&node](size_t index) { return scalar_value(node.input(index)).value_or(undecided); };
  const double start = operand(0), limit = operand(1), step = operand(2);
  const auto is_small_and_whole = [](double x) { return x == std::trunc(x) && std::abs(x) <= most_elements; };
  if (!std::ranges::all_of(std::array{start, limit, step}, is_small_and_whole) || step == 0) return std::nullopt;
  Numbers numbers(static_cast<size_t>(std::max(std::ceil((limit - start) / step), 0.0)), start);
  for (size_t i = 1; i < numbers.size(); ++i) numbers[i] = numbers[i - 1] + step;
  return Tensor::from_doubles(node.output()->dtype(), {std::ssize(numbers)}, numbers);
}

/// Of all elements, or along axes of size 1.
std::optional<Numbers> reduction(const Node& node, int64_t count) {
  const Numbers numbers = node.input(0)->constant()->doubles();
  if (numbers.empty() || !fits(numbers, node.input(0)->dtype())) return std::nullopt;
  if (count != 1) return count == std::ssize(numbers) ? std::optional(numbers) : std::nullopt;
  double result = numbers[0];
  for (const double number : numbers) result = extreme(node.op() == Op::ReduceMax, result, number);
  return Numbers{result};
}

/// Of updates to one place, the last stays.
std::optional<Numbers> scatter(const Node& node, const Ints& shape) {
  Numbers results = node.input(0)->constant()->doubles();
  const Numbers updates = node.input(2)->constant()->doubles();
  const Ints indices = node.input(1)->constant()->ints(), tuples = node.input(1)->sizes().value();
  const int64_t depth = tuples.empty() ? 0 : tuples.back();
  if (node.get_string("reduction") != "none" || depth == 0 || depth > std::ssize(shape)) return std::nullopt;
  const Ints strides = strides_of(shape);
  const int64_t width = strides[depth - 1], rows = std::ssize(indices) / depth;
  if (rows * width != std::ssize(updates)) return std::nullopt;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t start = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const std::optional<int64_t> place = normalize_axis(indices[row * depth + axis], shape[axis]);
      if (!place) return std::nullopt;
      start += *place * strides[axis];
    }
    std::copy_n(updates.begin() + row * width, width, results.begin() + start);
  }
  return results;
}

std::optional<Numbers> numbers_of(const Node& node, const Ints& shape) {
  if (node.op() == Op::ScatterND) return scatter(node, shape);
  if (node.is({Op::ReduceMax, Op::ReduceMin})) return reduction(node, element_count(shape));
  return elementwise(node, shape);
}

}  // namespace

std::optional<Tensor> compute_exactly(const Node& node) {
  if (node.op() == Op::Range && is_known_type(node.output()->dtype())) return range(node);
  const auto is_small_and_known = [](const Value* value) {
    return value && is_known_type(value->dtype()) && value->sizes() && element_count(*value->sizes()) <= most_elements;
  };
  if (!is_small_and_known(node.output()) || !std::ranges::all_of(node.inputs(), is_small_and_known) ||
      (node.opset() < 7 && is_broadcasting(node.op())))
    return std::nullopt;
  const Ints shape = node.output()->sizes().value();
  const std::optional<Numbers> numbers = numbers_of(node, shape);
  if (!numbers || !fits(*numbers, node.output()->dtype())) return std::nullopt;
  return Tensor::from_doubles(node.output()->dtype(), shape, *numbers);
}

}  // namespace onnxcut::eval
