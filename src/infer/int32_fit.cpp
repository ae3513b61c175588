#include "infer/int32_fit.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "infer/range_step.h"
#include "infer/signature.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ir/registry.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tensor/float_limits.h"

namespace onnxcut {
namespace {

// A little below the largest int32, so that an offset can be added to a token id.
constexpr double assumed_limit = 2e9;
constexpr double largest_offset = INT32_MAX - assumed_limit;
constexpr ValueRange assumed_range{-assumed_limit, assumed_limit};

/// What a value's magnitude depends on. A result has the last source of any operand.
enum class Source : uint8_t {
  Bounded,  ///< Only the model's own numbers.
  Size,     ///< A dynamic size.
  Index,    ///< An index into a tensor of dynamic size, or a count of its elements.
  Data,
};

struct Estimate {
  ValueRange range;
  Source source = Source::Data;
  bool from_wide_constant = false;
};

bool fits(ValueRange range) { return range.low >= INT32_MIN && range.high <= INT32_MAX; }
double magnitude(ValueRange range) { return std::max(std::abs(range.low), std::abs(range.high)); }
ValueRange symmetric(double limit) { return std::isnan(limit) ? ValueRange{} : ValueRange{-limit, limit}; }
ValueRange intersection(ValueRange a, ValueRange b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

bool has_64_bits(const Value* value) { return value && is_integer(value->dtype()) && bit_width(value->dtype()) == 64; }
bool converts(const Node& node) { return node.is({Op::Cast, Op::CastLike}); }

bool scatters(const Node& node, std::string_view reduction) {
  return node.is({Op::ScatterElements, Op::ScatterND}) && node.get_string("reduction") == reduction;
}

bool adds(const Node& node) {
  return node.is({Op::Add, Op::CumSum, Op::ReduceL1, Op::ReduceSum, Op::Sub, Op::Sum}) || scatters(node, "add");
}

bool multiplies(const Node& node) {
  using enum Op;
  return node.is({BitShift, CumProd, Einsum, Gemm, MatMul, Mul, Pow, PRelu, ReduceL2, ReduceProd, ReduceSumSquare}) ||
         scatters(node, "mul");
}

/// Each result is an element of an operand, or 0.
bool picks_elements(const Node& node) {
  using enum Op;
  return node.is({CenterCropPad, MaxPool, OneHot, Pad, ReduceMax, ReduceMin, Scatter, ScatterElements, ScatterND, Trilu,
                  Unique}) &&
         !adds(node) && !multiplies(node);
}

/// The most elements that a tensor can have.
double most_elements_of(const Value* value) {
  if (!value->shape()) return infinity;
  double count = 1;
  for (const Dim& size : *value->shape()) count *= static_cast<double>(size.bounds().high);
  return count;
}

/// The most elements that go into one result of a reduction or a scan.
double terms_of(const Node& node) {
  const auto* shape = node.input(0)->shape();
  const std::optional<Ints> axes = is_reduction(node.op()) ? axes_of(node) : known_ints(node.input(1));
  if (!shape || !axes) return most_elements_of(node.input(0));
  double terms = 1;
  for (const int64_t written : *axes) {
    const std::optional<int64_t> axis = normalize_axis(written, std::ssize(*shape));
    terms *= axis ? static_cast<double>((*shape)[*axis].bounds().high) : infinity;
  }
  return terms;
}

/// The run fails unless this operand is a valid index or size.
bool is_index_operand(const Use& use) {
  using enum Op;
  const Node& node = *use.node;
  if (node.is({Expand, Gather, GatherElements, GatherND, Pad, Reshape, Scatter, ScatterElements, ScatterND, Split, Tile,
               TopK})) {
    return use.index == 1;
  }
  return node.op() == ConstantOfShape || (node.op() == RoiAlign && use.index == 2) ||
         (node.op() == Resize && use.index == 3);
}

/// What a value's uses as an index allow it to be; nothing where it has no such use.
std::optional<ValueRange> range_as_index(const Value& value) {
  std::optional<ValueRange> range;
  for (const Use& use : value.uses()) {
    if (&use.node->graph() != &value.graph() || !is_index_operand(use)) continue;
    range = range.value_or(assumed_range);
    const auto* table = use.node->op() == Op::Gather ? use.node->input(0)->shape() : nullptr;
    if (const std::optional<int64_t> axis = table ? axis_of(*use.node) : std::nullopt)
      range = intersection(*range, symmetric(static_cast<double>((*table)[*axis].bounds().high)));
  }
  return range;
}

/// The low 32 bits of the result depend only on the low 32 bits of this operand.
bool keeps_low_bits(const Use& use) {
  using enum Op;
  const Node& node = *use.node;
  if (!node.output() || !is_integer(node.output()->dtype())) return false;
  return node.is({Add, Concat, Mul, Neg, Sub, Where}) ||
         (use.index == 0 && (node.is({CumSum, ReduceSum}) || has_trait(node.op(), Trait::MovesData)));
}

Estimate estimate_of_stored(const Value& value, const Tensor& tensor) {
  // `range_of` passes over large constants, but a table of offsets must be read.
  if (tensor.dtype() != DType::Int64 && tensor.dtype() != DType::Int32) {
    const ValueRange range = range_of(&value);
    return {range, std::isinf(magnitude(range)) ? Source::Data : Source::Bounded, !fits(range) && has_64_bits(&value)};
  }
  const Ints numbers = tensor.ints();
  if (numbers.empty()) return {{0, 0}, Source::Bounded};
  const auto [low, high] = std::ranges::minmax(numbers);
  const ValueRange range{static_cast<double>(low), static_cast<double>(high)};
  return {range, Source::Bounded, !fits(range)};
}

Estimate estimate_of_input(const Value& input) {
  const ValueRange any = range_of(&input);
  if (!is_integer(input.dtype())) return {any};
  if (const Node* owner = input.graph().owner()) {
    const bool counts_iterations = owner->op() == Op::Loop && input.graph().inputs().front() == &input;
    return counts_iterations ? Estimate{{0, assumed_limit}, Source::Index} : Estimate{any};
  }
  if (input.initializer() && estimate_of_stored(input, *input.initializer()).from_wide_constant)
    return {any, Source::Data, true};
  return {intersection(any, is_named_as_mask(input.name) ? ValueRange{0, 1} : assumed_range)};
}

class Propagation {
 public:
  explicit Propagation(const Model& model) : model_(model) { visit(model.graph()); }

  const std::unordered_map<const Value*, Estimate>& estimates() const { return estimates_; }

 private:
  void visit(const Graph& graph) {
    find_index_arithmetic(graph);
    for (const Value* input : graph.inputs()) record(*input, estimate_of_input(*input));
    for (const Node* node : graph.nodes()) {
      for (const Graph* subgraph : node->subgraphs()) visit(*subgraph);
      for (const Value* output : node->outputs()) {
        if (output && !output->constant()) record(*output, derive(*output));
      }
    }
  }

  /// Sums and products that end only in indices give the right index even if they wrap around on the way.
  void find_index_arithmetic(const Graph& graph) {
    const auto is_harmless = [this](const Value* value) {
      return !value || index_arithmetic_.contains(value) || range_as_index(*value);
    };
    const auto leads_to_index = [&](const Use& use) {
      return is_index_operand(use) || has_trait(use.node->op(), Trait::ReadsOnlyShape) ||
             (keeps_low_bits(use) && std::ranges::all_of(use.node->outputs(), is_harmless));
    };
    const std::vector<const Node*> nodes = graph.nodes();
    for (const Node* node : std::views::reverse(nodes)) {
      for (const Value* output : node->outputs()) {
        if (output && is_integer(output->dtype()) && std::ranges::all_of(output->uses(), leads_to_index))
          index_arithmetic_.insert(output);
      }
    }
  }

  void record(const Value& value, Estimate estimate) {
    if (is_integer(value.dtype()) && !estimate.from_wide_constant) {
      if (const std::optional<ValueRange> allowed = range_as_index(value)) {
        estimate.range = intersection(estimate.range, *allowed);
        estimate.source = std::min(estimate.source, Source::Index);
      } else if (!fits(estimate.range) && index_arithmetic_.contains(&value)) {
        estimate = {assumed_range, Source::Index};
      }
    }
    if (magnitude(estimate.range) <= largest_offset) estimate.source = Source::Bounded;
    if (std::isinf(magnitude(estimate.range)) && estimate.source == Source::Bounded) estimate.source = Source::Data;
    estimates_[&value] = estimate;
  }

  Estimate estimate_of(const Value* value) {
    if (!value) return {};
    if (const auto found = estimates_.find(value); found != estimates_.end()) return found->second;
    return estimates_[value] = value->constant() ? estimate_of_stored(*value, *value->constant()) : Estimate{};
  }

  /// The operands whose elements go into this result, as opposed to indices, axes and conditions.
  std::vector<Estimate> operands_of(const Value& output) {
    const Node& node = *output.producer();
    if (converts(node)) return {estimate_of(node.input(0))};
    if (node.op() == Op::NonMaxSuppression) return {};  // Its limit shares the result's type, and no more.
    std::vector<Estimate> operands;
    const Signature* signature = node.subgraphs().empty() ? signature_of(model_, node) : nullptr;
    for (size_t i = 0; signature && i < node.inputs().size(); ++i) {
      const Value* input = node.input(i);
      const std::string& variable = signature->input(i).type_variable;
      if (input && !variable.empty() && !may_clamp_to_int32(node, i) &&
          variable == signature->output(output.index()).type_variable) {
        operands.push_back(estimate_of(input));
      }
    }
    return operands;
  }

  /// For the operators that `range_of` bounds less tightly, or not at all.
  ValueRange range_by_magnitudes(const Node& node, const std::vector<Estimate>& operands) {
    ValueRange all{0, 0};
    for (const Estimate& operand : operands) all = hull(all, operand.range);
    const double most = magnitude(all);
    const auto range = [&](size_t index) { return estimate_of(node.input(index)).range; };
    if (picks_elements(node)) return all;
    // The cast of NaN or infinity to an integer is undefined at any width.
    if (converts(node) && node.input(0)->dtype() == DType::Float16 && is_integer(node.output()->dtype()))
      return intersection(range(0), symmetric(largest_half));
    if (converts(node)) return range(0);
    if (node.op() == Op::Clip && node.input(1) && node.input(2)) return hull(range(1), range(2));
    if (node.op() == Op::Abs) return {0, most};
    if (node.op() == Op::Neg) return {-all.high, -all.low};
    if (node.is({Op::CumSum, Op::ReduceSum})) {
      const double terms = std::min(terms_of(node), double{FLT_MAX});  // finite, so that zeros add up to 0
      return {all.low * terms, all.high * terms};
    }
    if (!is_integer(node.output()->dtype())) return {};
    if (scatters(node, "add")) return symmetric(most * (most_elements_of(node.input(2)) + 1));
    if (scatters(node, "mul")) return symmetric(std::pow(std::max(most, 1.0), most_elements_of(node.input(2)) + 1));
    switch (node.op()) {
      case Op::Clip: return all;
      case Op::Sign: return {-1, 1};
      case Op::Div:
      case Op::ReduceMean: return symmetric(magnitude(range(0)));
      case Op::Mod: return symmetric(magnitude(range(1)));
      case Op::ReduceL1: return symmetric(most * terms_of(node));
      case Op::ReduceL2:
      case Op::ReduceSumSquare: return symmetric(most * most * terms_of(node));
      case Op::CumProd:
      case Op::ReduceProd: return symmetric(std::pow(std::max(most, 1.0), terms_of(node)));
      case Op::Pow: return symmetric(std::pow(std::max(most, 1.0), std::max(range(1).high, 0.0)));
      case Op::MatMul: return symmetric(magnitude(range(0)) * magnitude(range(1)) * most_elements_of(node.input(1)));
      case Op::BitwiseAnd:
      case Op::BitwiseNot:
      case Op::BitwiseOr:
      case Op::BitwiseXor: {
        const double power_of_two = std::exp2(std::ceil(std::log2(std::max(-all.low, all.high + 1))));
        return is_signed(node.output()->dtype()) ? ValueRange{-power_of_two, power_of_two - 1} : ValueRange{};
      }
      default: return {};
    }
  }

  /// The source of a result that is a size, an index or a count itself, and so needs no bound of its own.
  static std::optional<Source> source_as_index(const Value& output, const std::vector<Estimate>& operands,
                                               Source source) {
    const Node& node = *output.producer();
    if (output.facts.elements || has_trait(node.op(), Trait::ReadsOnlyShape)) return Source::Size;
    if (operands.empty()) {
      const bool finds = node.is({Op::ArgMax, Op::ArgMin, Op::MaxPool, Op::Multinomial, Op::NonMaxSuppression,
                                  Op::NonZero, Op::TopK, Op::Unique});
      return finds ? std::optional(Source::Index) : std::nullopt;
    }
    if (source == Source::Size && converts(node)) return source;
    if (!std::ranges::all_of(operands, fits, &Estimate::range)) return std::nullopt;
    if (node.is({Op::CumSum, Op::ReduceSum}) && magnitude(operands[0].range) <= 1) return Source::Index;
    // An index times a size is an offset. An index times a number may as well be a hash.
    const bool is_offset = node.op() == Op::Mul && std::ranges::count(operands, Source::Size, &Estimate::source) > 0;
    if (source == Source::Size || (source == Source::Index && (!multiplies(node) || is_offset))) return source;
    return std::nullopt;
  }

  Estimate derive(const Value& output) {
    if (output.dtype() == DType::Bool) return {{0, 1}};
    if (const std::optional<Ints> numbers = is_integer(output.dtype()) ? known_ints(&output) : std::nullopt)
      return estimate_of_stored(output, Tensor::from_ints(DType::Int64, {std::ssize(*numbers)}, *numbers));
    const Node& node = *output.producer();
    const std::vector<Estimate> operands = operands_of(output);
    Estimate result{range_from_operands(output, [this](const Value* value) { return estimate_of(value).range; }),
                    operands.empty() ? Source::Data : Source::Bounded};
    if (node.op() == Op::Range) result.source = Source::Index;
    for (const Estimate& operand : operands) {
      result.source = std::max(result.source, operand.source);
      result.from_wide_constant |= operand.from_wide_constant;
    }
    if (!operands.empty() && node.output()) {
      // A narrower integer wraps around in the original too, and then has any value of its type.
      const ValueRange range = range_by_magnitudes(node, operands);
      const bool is_exact = output.dtype() == DType::Int64 || is_float(output.dtype()) ||
                            (range.low >= result.range.low && range.high <= result.range.high);
      if (is_exact) result.range = intersection(result.range, range);
    }
    result.from_wide_constant &= !fits(result.range);
    if (!is_integer(output.dtype()) || result.from_wide_constant || magnitude(result.range) <= assumed_limit)
      return result;
    const std::optional<Source> source = source_as_index(output, operands, result.source);
    return source ? Estimate{intersection(result.range, assumed_range), *source} : result;
  }

  const Model& model_;
  std::unordered_set<const Value*> index_arithmetic_;
  std::unordered_map<const Value*, Estimate> estimates_;
};

bool is_wide_constant(const Value* value) {
  return has_64_bits(value) && value->constant() && estimate_of_stored(*value, *value->constant()).from_wide_constant;
}

}  // namespace

Int32Fits::Int32Fits(const Model& model) {
  const Propagation propagation(model);
  for (const auto& [value, estimate] : propagation.estimates()) {
    if (has_64_bits(value) && !fits(estimate.range))
      doubtful_[value] = estimate.from_wide_constant ? Int32Fit::TooLarge : Int32Fit::Unknown;
  }
}

Int32Fit Int32Fits::of(const Value& value) const {
  if (value.constant()) return is_wide_constant(&value) ? Int32Fit::TooLarge : Int32Fit::Proven;
  if (const auto found = doubtful_.find(&value); found != doubtful_.end()) return found->second;
  const Node* node = value.producer();
  const bool truncates = node && converts(*node) && is_float(node->input(0)->dtype());
  return known_ints(&value) || fits(range_of(truncates ? node->input(0) : &value)) ? Int32Fit::Proven
                                                                                   : Int32Fit::Assumed;
}

bool Int32Fits::may_overflow(const Node& node) const {
  if (!doubtful_.contains(node.output()) || node.output()->constant()) return false;
  if (converts(node)) return !has_64_bits(node.input(0));
  return adds(node) || multiplies(node) || std::ranges::any_of(node.inputs(), is_wide_constant);
}

bool may_clamp_to_int32(const Node& node, size_t input) {
  if (node.op() == Op::Slice) return input == 1 || input == 2;
  const std::optional<double> bound =
      node.op() == Op::Clip && input > 0 ? scalar_value(node.input(input)) : std::nullopt;
  return bound && (input == 1 ? *bound <= INT32_MIN : *bound >= INT32_MAX);
}

bool is_named_as_mask(std::string_view name) { return name.find("mask") != std::string_view::npos; }

}  // namespace onnxcut
