#include "simplify/readers.h"

#include <algorithm>
#include <unordered_set>

#include "onnxcut/ops/traits.h"
#include "simplify/operands.h"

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

Verdict judge_last_bit(const Use& use) {
  const Node& reader = *use.node;
  if (reader.is({Ceil, Floor, Mod, Range, Round, Sign})) return Verdict::Matters;
  if (reader.is({Equal, Greater, GreaterOrEqual, Less, LessOrEqual})) return Verdict::Matters;
  if (reader.is({Resize, Upsample}) && use.index > 0) return Verdict::Matters;
  if (reader.op() == Cast && !is_float(reader.output()->dtype())) return Verdict::Matters;
  if (reader.op() == CastLike && use.index == 0 && !is_float(reader.output()->dtype())) return Verdict::Matters;
  const bool moves = is_reshaping(reader.op()) ||
                     reader.is({Compress, Concat, Expand, Gather, GatherElements, GatherND, Pad, ReduceMax, ReduceMin,
                                Return, ScatterElements, ScatterND, Slice, Split, Tile, Transpose, Where});
  const bool is_exact = reader.is({Abs, Add, Cast, Clip, Div, Max, Min, Mul, Neg, Relu, Sub, Sum});
  return moves || is_exact ? Verdict::PassesOn : Verdict::Harmless;
}

// Stops where the shape changes.
Verdict judge_reshaping(const Use& use) {
  const Node& reader = *use.node;
  if (reader.is({Reshape, Flatten}) && use.index == 0) return Verdict::Matters;
  const bool keeps_shape = is_elementwise(reader.op()) && keeps_shape_of(reader, reader.input(use.index));
  return keeps_shape ? Verdict::PassesOn : Verdict::Harmless;
}

}  // namespace

bool all_readers(const Value* value, const std::function<bool(const Node&)>& accepts) {
  return std::ranges::all_of(value->uses(), [&](const Use& use) { return accepts(*use.node); });
}

bool sign_of_zero_matters(const Value* value) {
  return is_float(value->dtype()) && matters_downstream(value, judge_sign_of_zero, 1000, true);
}

bool last_bit_matters(const Value* value) { return matters_downstream(value, judge_last_bit, 32, false); }

bool is_soon_reshaped(const Value* value) { return matters_downstream(value, judge_reshaping, 32, false); }

}  // namespace onnxcut
