#include "simplify/consumers.h"

#include <algorithm>
#include <unordered_set>

#include "ops/traits.h"
#include "simplify/operands.h"

namespace onnxcut {
namespace {

enum class Verdict : uint8_t { Harmless, PassesOn, Matters };

// Walks downstream through the uses that `judge` passes, until one matters. After `most` values the answer is
// `otherwise`.
bool matters_downstream(const Value* value, Verdict (*judge)(const Use&), size_t most, bool otherwise) {
  std::vector<const Value*> pending = {value};
  std::unordered_set<const Value*> seen = {value};
  for (size_t next = 0; next < pending.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows
    for (const Use& use : pending[next]->uses()) {
      const Verdict verdict = judge(use);
      if (verdict == Verdict::Matters) return true;
      if (verdict == Verdict::Harmless) continue;
      const Node* onward = use.node->op() == Op::Return ? use.node->graph().owner() : use.node;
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
  using enum Op;
  const Node& consumer = *use.node;
  const auto is_nonzero = [](const Value* operand) { return fill_of(operand).value_or(0) != 0; };
  switch (consumer.op()) {
    case Div: return use.index == 1 ? Verdict::Matters : Verdict::PassesOn;
    case Pow: return use.index == 1 || fill_of(consumer.input(1)) >= 0 ? Verdict::PassesOn : Verdict::Matters;
    case Add:
    case Sub: return std::ranges::any_of(consumer.inputs(), is_nonzero) ? Verdict::Harmless : Verdict::PassesOn;
    case Cast: return is_plain(consumer.output()->dtype()) ? Verdict::PassesOn : Verdict::Matters;
    case Return:
      return consumer.graph().owner() && consumer.graph().owner()->op() != If ? Verdict::Matters : Verdict::PassesOn;
    default: break;
  }
  if (!is_standard(consumer.op()) || consumer.is({Reciprocal, BitCast, CastLike, Loop, Scan, SequenceMap})) {
    return Verdict::Matters;
  }
  // The sign of a sum that comes to zero depends on the order of its terms anyway.
  const bool forgets = consumer.is({Abs,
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

bool is_sensitive(const Value* value, Sensitivity::Level level, Rewriter& build) {
  const Sensitivity sensitivity = build.sensitivity_of(value);
  if (sensitivity.level < level) return false;
  if (build.options().log) build.decline(describe(*sensitivity.consumer), " would amplify the change in rounding");
  return true;
}

// Stops where the shape changes.
Verdict judge_reshaping(const Use& use) {
  const Node& consumer = *use.node;
  if (consumer.is({Op::Reshape, Op::Flatten}) && use.index == 0) return Verdict::Matters;
  const bool keeps_shape = is_elementwise(consumer.op()) && keeps_shape_of(consumer, consumer.input(use.index));
  return keeps_shape ? Verdict::PassesOn : Verdict::Harmless;
}

}  // namespace

bool all_consumers(const Value* value, const std::function<bool(const Node&)>& accepts) {
  return std::ranges::all_of(value->uses(), [&](const Use& use) { return accepts(*use.node); });
}

bool sign_of_zero_matters(const Value* value) {
  return is_float(value->dtype()) && matters_downstream(value, judge_sign_of_zero, 1000, true);
}

bool rounding_is_amplified(const Value* value, Rewriter& build) {
  return is_sensitive(value, Sensitivity::Level::Amplified, build);
}

bool last_bit_matters(const Value* value, Rewriter& build) {
  return is_sensitive(value, Sensitivity::Level::Threshold, build);
}

bool is_soon_reshaped(const Value* value) { return matters_downstream(value, judge_reshaping, 32, false); }

bool spells_position_ids(const Node& node) {
  const Node* gather = node.op() == Op::Unsqueeze ? node.input(0)->producer_if(Op::Gather) : nullptr;
  const Node* shape = gather ? gather->input(0)->producer_if(Op::Shape) : nullptr;
  if (!shape || !shape->input(0)->is_input() || shape->input(0)->rank() != 2) return false;
  const auto looks_up = [](const Use& use) { return use.node->op() == Op::Gather && use.index == 1; };
  return std::ranges::any_of(node.output()->uses(), [&](const Use& use) {
    const Node& slice = *use.node;
    return slice.op() == Op::Slice && use.index == 2 && slice.input(0)->constant() && slice.input(0)->rank() == 2 &&
           std::ranges::any_of(slice.output()->uses(), looks_up);
  });
}

}  // namespace onnxcut
