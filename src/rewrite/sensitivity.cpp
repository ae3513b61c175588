#include "rewrite/sensitivity.h"

#include <algorithm>
#include <cmath>

#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

using Level = Sensitivity::Level;

// A float32 error that grows by this factor stays below 1e-5.
constexpr double harmless_gain = 64;

bool is_small(const Value* value) {
  const ValueRange range = range_of(value);
  return -harmless_gain <= range.low && range.high <= harmless_gain;
}

// How sensitive the node itself is to a rounding error in its input `index`.
Level level_at(const Node& node, size_t index) {
  using enum Op;
  // A node that is pinned for a later step keeps its type's name in another domain.
  switch (node.op() == Other ? parse_op(node.op_type()) : node.op()) {
    case Sin:
    case Cos:
    case Mod: return is_small(node.input(0)) ? (node.op() == Mod ? Level::Threshold : Level::None) : Level::Amplified;
    case Tan: return Level::Amplified;
    case Pow: return index == 0 && node.input(1) && !is_small(node.input(1)) ? Level::Amplified : Level::None;
    case Ceil:
    case Floor:
    case Range:
    case Round:
    case Sign:
    case Equal:
    case Greater:
    case GreaterOrEqual:
    case Less:
    case LessOrEqual:
    case NonZero:
    case Shrink:
    case ThresholdedRelu:
    // These are NaN one step beyond 1.
    case Acos:
    case Acosh:
    case Asin:
    case Atanh: return Level::Threshold;
    case Resize:
    case Upsample: return index > 0 ? Level::Threshold : Level::None;
    case Cast:
    case CastLike:
      return index == 0 && node.output() && !is_float(node.output()->dtype()) ? Level::Threshold : Level::None;
    default: return Level::None;
  }
}

// Whether the operator can give round numbers for round numbers, so that a result may lie exactly on a threshold.
bool preserves_round_numbers(const Node& node) {
  using enum Op;
  return is_reshaping(node.op()) ||
         node.is({Compress, Concat, Expand, Gather, GatherElements, GatherND, Identity, Pad, ReduceMax, ReduceMin,
                  ScatterElements, ScatterND, Slice, Split, Tile, Transpose, Where}) ||
         node.is({Abs, Add, Cast,       CastLike,   Clip,       CumSum,    Div,  Max,  Mean, Min, Mul,
                  Neg, Pow, Reciprocal, ReduceMean, ReduceProd, ReduceSum, Relu, Sqrt, Sub,  Sum});
}

// A layer's own rounding, which differs from runtime to runtime, outweighs the last bit of its input.
bool drowns_input_rounding(const Node& node) {
  using enum Op;
  return node.is({Attention, Conv, ConvTranspose, GroupNormalization, GRU, InstanceNormalization, LayerNormalization,
                  LSTM, RMSNormalization, RNN, Softmax});
}

// The values from which an error of this level reaches `value` in one step.
Values sources_of(const Value& value, Level level) {
  const Node* node = value.is_input() ? value.graph().owner() : value.producer();
  if (!node) return {};
  const std::vector<Graph*> subgraphs = node->subgraphs();
  if (subgraphs.empty() && (level == Level::Threshold ? !preserves_round_numbers(*node) : drowns_input_rounding(*node)))
    return {};
  Values sources = node->inputs();
  for (const Graph* subgraph : subgraphs) {
    const Values& results = subgraph->outputs();
    if (node->op() == Op::If && value.index() < results.size()) {
      sources.push_back(results[value.index()]);
    } else {
      sources.insert(sources.end(), results.begin(), results.end());
    }
  }
  return sources;
}

bool can_round(const Value* value) { return value && (is_float(value->dtype()) || value->dtype() == DType::Undefined); }

}  // namespace

Sensitivity SensitivityAnalysis::of(const Value* value) const {
  return value && value->id() < by_value_id_.size() ? by_value_id_[value->id()] : Sensitivity{};
}

void SensitivityAnalysis::add(const Node& node) {
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (can_round(node.input(i)) && node.input(0)) raise(node.input(i), {level_at(node, i), &node});
  }
}

void SensitivityAnalysis::raise(const Value* value, Sensitivity sensitivity) {
  if (sensitivity.level == Level::None) return;
  for (std::vector pending = {value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    if (!can_round(next) || of(next).level >= sensitivity.level) continue;
    if (next->id() >= by_value_id_.size()) by_value_id_.resize(2 * size_t{next->id()} + 1);
    by_value_id_[next->id()] = sensitivity;
    std::ranges::copy(sources_of(*next, sensitivity.level), std::back_inserter(pending));
  }
}

}  // namespace onnxcut
