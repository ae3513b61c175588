// Arithmetic, comparisons, activations and conversions.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "emit_c/part_writer.h"
#include "onnxcut/ops/views.h"
#include "tensor/float_limits.h"

namespace onnxcut::emit {
namespace {

/// `#` stands for libm's suffix, and $1 and $2 of a unary operator for its attributes.
struct Formula {
  std::string_view for_floats, for_integers;
  Texts attributes;
};

const std::map<Op, Formula>& formulas() {
  using enum Op;
  static const std::map<Op, Formula> all{
      {Abs, {"fabs#($0)", "is_less($0, 0) ? subtract(0, $0) : $0"}},
      {Acos, {"acos#($0)"}},
      {Acosh, {"acosh#($0)"}},
      {Add, {"$0 + $1", "add($0, $1)"}},
      {Asin, {"asin#($0)"}},
      {Asinh, {"asinh#($0)"}},
      {Atan, {"atan#($0)"}},
      {Atanh, {"atanh#($0)"}},
      {Ceil, {"ceil#($0)"}},
      {Cos, {"cos#($0)"}},
      {Cosh, {"cosh#($0)"}},
      {Div, {"$0 / $1", "divide($0, $1)"}},
      {Elu, {"$0 < 0 ? $1 * expm1#($0) : $0", "", {"alpha"}}},
      {Equal, {"$0 == $1", "is_equal($0, $1)"}},
      {Erf, {"erf#($0)"}},
      {Exp, {"exp#($0)"}},
      {Floor, {"floor#($0)"}},
      {Greater, {"$0 > $1", "is_less($1, $0)"}},
      {GreaterOrEqual, {"$0 >= $1", "!is_less($0, $1)"}},
      {HardSigmoid, {"at_most#(at_least#($1 * $0 + $2, 0), 1)", "", {"alpha", "beta"}}},
      {IsNaN, {"$0 != $0"}},
      {LeakyRelu, {"$0 < 0 ? $1 * $0 : $0", "", {"alpha"}}},
      {Less, {"$0 < $1", "is_less($0, $1)"}},
      {LessOrEqual, {"$0 <= $1", "!is_less($1, $0)"}},
      {Log, {"log#($0)"}},
      {Max, {"maximum#($0, $1)", "is_less($1, $0) ? $0 : $1"}},
      {Min, {"minimum#($0, $1)", "is_less($0, $1) ? $0 : $1"}},
      {Mod, {"fmod#($0, $1)", "modulo($0, $1)"}},
      {Mul, {"$0 * $1", "multiply($0, $1)"}},
      {Neg, {"-$0", "subtract(0, $0)"}},
      {Not, {"", "!$0"}},
      {Pow, {"pow#($0, $1)"}},
      {Reciprocal, {"1 / $0"}},
      {Relu, {"at_least#($0, 0)", "$0 > 0 ? $0 : 0"}},
      {Round, {"rint#($0)"}},
      {Sigmoid, {"sigmoid#($0)"}},
      {Sign, {"$0 > 0 ? 1 : $0 < 0 ? -1 : $0", "is_less(0, $0) - is_less($0, 0)"}},
      {Sin, {"sin#($0)"}},
      {Sinh, {"sinh#($0)"}},
      {Softplus, {"at_least#($0, 0) + log1p#(exp#(-fabs#($0)))"}},
      {Sqrt, {"sqrt#($0)"}},
      {Sub, {"$0 - $1", "subtract($0, $1)"}},
      {Sum, {"$0 + $1"}},
      {Tan, {"tan#($0)"}},
      {Tanh, {"tanh#($0)"}},
      {Xor, {"", "!$0 != !$1"}},
  };
  return all;
}

std::string_view pattern_of(const Node& node) {
  const Formula& formula = formulas().at(node.op());
  if (is_float(node.input(0)->dtype())) return formula.for_floats;
  return node.op() == Op::Mod && node.get_int("fmod") != 0 ? "rest($0, $1)" : formula.for_integers;
}

std::string operand(PartWriter& writer, const Node& node, size_t index, const Position& at) {
  return writer.read(node.input(index), broadcast_to_operand(at, sizes_of(node.input(index))));
}

/// An operand that the pattern repeats gets a name.
std::string apply(PartWriter& writer, std::string_view pattern, DType dtype, Texts operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string place = cat('$', i);
    if (pattern.find(place) != pattern.rfind(place) && operands[i].find_first_of("([ ") != std::string::npos)
      operands[i] = writer.body().let(c_type(dtype), "x", operands[i]);
  }
  return substitute(for_type(pattern, dtype), operands);
}

std::string narrowed(const std::string& integer, DType dtype) {
  return is_integer(dtype) && dtype != DType::Int64 ? substitute("($0)$1", {c_type(dtype), integer}) : integer;
}

std::string converted(const std::string& value, DType from, DType to) {
  if (to == DType::Bool) return from == DType::Bool ? value : substitute("$0 != 0", {value});
  if (to == DType::Float16) return substitute("from_half(to_half((float)$0))", {value});
  if (is_float(from) && !is_float(to)) return narrowed(substitute(for_type("to_integer#($0)", from), {value}), to);
  return c_type(from) == c_type(to) ? value : substitute("($0)$1", {c_type(to), value});
}

std::string by_formula(PartWriter& writer, const Value& result, const Position& at) {
  using enum Op;
  const Node& node = *result.producer();
  const DType dtype = node.input(0)->dtype();
  std::string value = operand(writer, node, 0, at);
  if (node.inputs().size() == 1 && !node.is({Max, Min, Sum})) {
    Texts operands{value};
    for (const std::string& name : formulas().at(node.op()).attributes)
      operands.push_back(literal(node.get_float(name), dtype));
    value = apply(writer, pattern_of(node), dtype, operands);
  }
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    // Against a number, the form that keeps only its first operand's NaN is enough.
    const bool is_bound =
        node.is({Max, Min}) && is_float(dtype) && node.input(i)->constant() &&
        std::ranges::none_of(node.input(i)->constant()->doubles(), [](double x) { return std::isnan(x); });
    const std::string_view bound = node.op() == Max ? "at_least#($0, $1)" : "at_most#($0, $1)";
    value = apply(writer, is_bound ? bound : pattern_of(node), dtype, {value, operand(writer, node, i, at)});
  }
  return result.dtype() == DType::Float16 ? converted(value, DType::Float32, DType::Float16)
                                          : narrowed(value, result.dtype());
}

std::string clip(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const DType dtype = result.dtype();
  std::string value = operand(writer, node, 0, at);
  for (const size_t side : {1, 2}) {
    const bool is_low = side == 1;
    const double largest = omitted_clip_bound(dtype);
    std::string bound = is_float(dtype) ? literal(is_low ? -largest : largest, dtype) : "";
    if (node.input(side)) bound = operand(writer, node, side, at);
    if (node.opset() < 11) bound = literal(node.get_float(is_low ? "min" : "max"), dtype);
    const std::string_view for_floats = is_low ? "at_least#($0, $1)" : "at_most#($0, $1)";
    const std::string_view pattern =
        is_float(dtype) ? for_floats : formulas().at(is_low ? Op::Max : Op::Min).for_integers;
    if (!bound.empty()) value = apply(writer, pattern, dtype, {value, bound});
  }
  return narrowed(value, dtype);
}

std::string cast(PartWriter& writer, const Value& result, const Position& at) {
  const Value* x = result.producer()->input(0);
  return converted(writer.read(x, at), x->dtype(), result.dtype());
}

std::string is_infinite(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const bool positive = node.get_int("detect_positive") != 0, negative = node.get_int("detect_negative") != 0;
  const std::string_view one_sign = positive ? "$0 == INFINITY" : negative ? "$0 == -INFINITY" : "0";
  return apply(writer, positive && negative ? "fabs#($0) == INFINITY" : one_sign, node.input(0)->dtype(),
               {operand(writer, node, 0, at)});
}

/// Where, And and Or evaluate only what the condition asks for.
std::string select(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  Body& body = writer.body();
  const size_t first = condition_of(node).value();
  const std::string condition = operand(writer, node, first, at);
  const auto side = [&](size_t index) { return [&, index] { return operand(writer, node, index, at); }; };
  if (node.op() == Op::And) return body.choose("uint8_t", condition, side(1 - first), [] { return "0"; });
  if (node.op() == Op::Or) return body.choose("uint8_t", condition, [] { return "1"; }, side(1 - first));
  body.unswitch(condition, body.outermost_place(depth_of(broadcast_to_operand(at, sizes_of(node.input(0))))));
  return body.choose(c_type(result.dtype()), condition, side(1), side(2));
}

Reads select_reads(const Node& node, size_t index) {
  const bool is_guarded = node.op() == Op::Where && index > 0 && node.input(3 - index)->constant();
  return {spread_over_result(node, index).elements * (is_guarded ? selected_share : 1)};
}

/// The scale or the zero point, for the whole tensor or along an axis.
std::string quantization_parameter(PartWriter& writer, const Node& node, size_t index, const Position& at) {
  const Value* parameter = node.input(index);
  if (!parameter) return "0";
  const Position own = count_of(parameter) == 1 ? Position(*parameter->rank()) : Position{at[*axis_of(node)]};
  return converted(writer.read(parameter, own), parameter->dtype(), DType::Float32);
}

std::string quantization(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const std::string x = converted(writer.read(node.input(0), at), node.input(0)->dtype(), DType::Float32);
  const Texts operands{x, quantization_parameter(writer, node, 1, at), quantization_parameter(writer, node, 2, at)};
  if (node.op() != Op::QuantizeLinear) return substitute("($0 - $2) * $1", operands);
  const double levels = std::ldexp(1.0, bit_width(result.dtype())), low = is_signed(result.dtype()) ? -levels / 2 : 0;
  return substitute("($0)at_mostf(at_leastf($1, $2), $3)",
                    {c_type(result.dtype()), literal(low, DType::Float32), substitute("rintf($0 / $1) + $2", operands),
                     literal(low + levels - 1, DType::Float32)});
}

}  // namespace

std::optional<size_t> condition_of(const Node& node) {
  if (!node.is({Op::Where, Op::And, Op::Or})) return std::nullopt;
  // The smaller operand of And is likely the mask of real rows.
  return node.op() != Op::Where && count_of(node.input(1)) < count_of(node.input(0)) ? 1 : 0;
}

OperatorGenerators elementwise_generators() {
  using enum Op;
  std::vector<Op> with_formula;
  for (const auto& [op, formula] : formulas()) with_formula.push_back(op);
  const auto lacks_formula = [](const Node& node) {
    return pattern_of(node).empty() ? cat("it has no form in C for ", node.input(0)->dtype()) : "";
  };
  const auto is_blocked = [](const Node& node) {
    return std::string(node.input(1)->rank() > 1 || node.get_int("block_size") > 0 ? "it quantizes in blocks" : "");
  };
  return {{.ops = with_formula, .element = by_formula, .reads = spread_over_result, .obstacle = lacks_formula},
          {.ops = {Clip}, .element = clip, .reads = spread_over_result},
          {.ops = {Cast}, .element = cast},
          {.ops = {IsInf}, .element = is_infinite},
          {.ops = {Where, And, Or}, .element = select, .reads = select_reads},
          {.ops = {QuantizeLinear, DequantizeLinear},
           .element = quantization,
           .reads = spread_over_result,
           .obstacle = is_blocked},
          // It is so cheap that no buffer of floats is worth its place.
          {.ops = {dequantize_chip_output()}, .form = Form::View, .element = quantization}};
}

}  // namespace onnxcut::emit
