#include "simplify/operands.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "onnxcut/ops/traits.h"
#include "onnxcut/ops/views.h"

namespace onnxcut {
namespace {

using enum Op;

enum class Verdict : uint8_t { Harmless, PassesOn, Matters };

// Follows the readers for as long as they pass the matter on. Having seen `most` values, it answers `otherwise`.
bool matters_downstream(const Value* value, Verdict (*judge)(const Use&), size_t most, bool otherwise) {
  std::vector<const Value*> pending = {value};
  std::unordered_set<const Value*> seen = {value};
  for (size_t next = 0; next < pending.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows
    for (const Use& use : pending[next]->uses()) {
      const Verdict verdict = judge(use);
      if (verdict == Verdict::Matters) return true;
      if (verdict == Verdict::Harmless) continue;
      const Node* onward = use.node->op() == Return ? use.node->graph().owner() : use.node;
      if (!onward) continue;
      for (const Value* output : onward->outputs()) {
        if (output && seen.insert(output).second) pending.push_back(output);
      }
    }
    if (pending.size() > most) return otherwise;
  }
  return false;
}

Verdict judge_sign_of_zero(const Use& use) {
  const Node& reader = *use.node;
  const auto is_nonzero = [](const Value* operand) { return fill_of(operand).value_or(0) != 0; };
  switch (reader.op()) {
    case Div: return use.index == 1 ? Verdict::Matters : Verdict::PassesOn;
    case Pow: return use.index == 1 || fill_of(reader.input(1)) >= 0 ? Verdict::PassesOn : Verdict::Matters;
    case Add:
    case Sub: return std::ranges::any_of(reader.inputs(), is_nonzero) ? Verdict::Harmless : Verdict::PassesOn;
    case Cast: return is_plain(reader.output()->dtype()) ? Verdict::PassesOn : Verdict::Matters;
    case Return:
      return reader.graph().owner() && reader.graph().owner()->op() != If ? Verdict::Matters : Verdict::PassesOn;
    default: break;
  }
  if (reader.is({Reciprocal, BitCast, CastLike, Loop, Scan, SequenceMap, Other})) return Verdict::Matters;
  // The sign of a sum that comes to zero depends on the order of its terms anyway.
  const bool forgets = reader.is({Abs,
                                  ArgMax,
                                  ArgMin,
                                  Conv,
                                  ConvTranspose,
                                  Equal,
                                  Exp,
                                  Gemm,
                                  Greater,
                                  GreaterOrEqual,
                                  LayerNormalization,
                                  Less,
                                  LessOrEqual,
                                  MatMul,
                                  NonMaxSuppression,
                                  NonZero,
                                  RoiAlign,
                                  Op::Shape,
                                  Sigmoid,
                                  Size,
                                  Softmax});
  return forgets ? Verdict::Harmless : Verdict::PassesOn;
}

Verdict judge_step(const Use& use) {
  const Node& reader = *use.node;
  if (reader.is({Ceil, Equal, Floor, Mod, Range, Round, Sign})) return Verdict::Matters;
  if (reader.is({Resize, Upsample}) && use.index > 0) return Verdict::Matters;
  if (reader.op() == Cast && !is_float(reader.output()->dtype())) return Verdict::Matters;
  const bool keeps_values = is_reshaping(reader.op()) || reader.is({Concat, Gather, Slice, Split, Transpose});
  return keeps_values || reader.is({Abs, Add, Cast, Clip, Div, Max, Min, Mul, Neg, Relu, Sub}) ? Verdict::PassesOn
                                                                                               : Verdict::Harmless;
}

}  // namespace

Node* sole_producer(const Value* value, std::initializer_list<Op> ops) {
  Node* producer = value && value->has_one_reader() && value->index() == 0 ? value->producer() : nullptr;
  return producer && producer->is(ops) ? producer : nullptr;
}

bool keeps_shape_of(const Node& node, const Value* x) {
  if (x->shape() && x->facts.type.shape == node.output()->facts.type.shape) return true;
  return std::ranges::all_of(node.inputs(),
                             [x](const Value* input) { return !input || input == x || input->rank() == 0; });
}

std::optional<double> fill_of(const Value* value) {
  for (int depth = 0; value && value->producer() && depth < 8; ++depth) {
    const Node& node = *value->producer();
    if (node.op() == ConstantOfShape) {
      const auto* element = node.find<Tensor>("value");
      return element ? element->uniform() : node.attribute("value") ? std::nullopt : std::optional(0.0);
    }
    if (!is_reshaping(node.op()) && !node.is({Expand, Tile, Transpose})) break;
    value = node.input(0);
  }
  // Reading a deferred weight would compute all of it.
  return value && value->constant() && !value->constant()->is_deferred() ? uniform_value(value) : std::nullopt;
}

std::optional<WithNumber> with_number(const Node* node, Op op) {
  if (!node || node->op() != op || node->inputs().size() != 2) return std::nullopt;
  for (const size_t side : {1, 0}) {
    Value* x = node->input(1 - side);
    const auto number = fill_of(node->input(side));
    if (number && keeps_shape_of(*node, x)) return WithNumber{x, *number};
    if (!is_commutative(op) && op != Max && op != Min) break;
  }
  return std::nullopt;
}

bool is_about(double constant, double wanted, DType dtype) {
  const double tolerance = dtype == DType::Float16 ? 1e-3 : 1e-6;
  return std::abs(constant - wanted) <= tolerance * std::abs(wanted);
}

bool sign_of_zero_matters(const Value* value) {
  return is_float(value->dtype()) && matters_downstream(value, judge_sign_of_zero, 1000, true);
}

bool feeds_a_step(const Value* value) { return matters_downstream(value, judge_step, 32, false); }

bool is_quantized(const Node& node) {
  return std::ranges::any_of(node.inputs(), [](const Value* x) { return x && x->producer_if(DequantizeLinear); });
}

Node& successor(const Node& node, const Values& inputs, Rewriter& build) {
  Node& copy = build.copy(node, inputs);
  copy.name = node.name;
  copy.extra = node.extra;
  return copy;
}

}  // namespace onnxcut
