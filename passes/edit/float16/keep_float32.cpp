#include "edit/float16/keep_float32.h"

#include <algorithm>
#include <cmath>

#include "analysis/operators.h"
#include "analysis/regions.h"
#include "edit/float16/branches.h"
#include "edit/float16/types.h"
#include "onnxcut/ir/registry.h"
#include "onnxcut/ops/views.h"
#include "tensor/float_limits.h"

namespace onnxcut {
namespace {

using Reasons = std::unordered_map<const Node*, std::string_view>;

/// The operands that hold coordinates, angles, or scores to be ranked: at 1024, float16 is half a pixel or half a
/// radian off; and it makes ties.
Values precise_operands(const Node& node) {
  using enum Op;
  if (node.op() == NonMaxSuppression || (node.op() != If && !node.subgraphs().empty())) return operands_of(node);
  if (node.is({RoiAlign, MaxRoiPool, GridSample})) return {node.input(1)};
  if (node.is({TopK, Floor, Ceil, Round, Sin, Cos, Tan, Mod})) return {node.input(0)};
  if (node.op() == Cast && is_integer(node.output()->dtype())) return {node.input(0)};
  if (node.is({Resize, Upsample})) return {node.inputs().begin() + 1, node.inputs().end()};
  return {};
}

void keep_precise(const std::vector<const Node*>& nodes, const Regions& regions, Reasons& reasons) {
  constexpr std::string_view reason = "for coordinates, angles and sorting";
  Values sinks;
  for (const Node* node : nodes) {
    const Values operands = precise_operands(*node);
    if (!operands.empty() && !node->is({Op::Resize, Op::Upsample})) reasons.emplace(node, reason);
    std::ranges::copy_if(operands, std::back_inserter(sinks), is_float32);
  }
  for (const Value* value : regions.back_to_layers(sinks, sources_of)) {
    if (value->producer() && !regions.is_layer(*value->producer())) reasons.emplace(value->producer(), reason);
  }
}

/// What follows the last layers costs little, and is where a raw head decodes its boxes.
void keep_tail(const std::vector<const Node*>& nodes, const Regions& regions, Reasons& reasons) {
  if (std::ranges::none_of(nodes, [&regions](const Node* node) { return regions.role_of(*node) == NodeRole::Layer; }))
    return;
  // A node in a branch has the role of its If, so there the edges decide.
  Values of_layers;
  for (const Node* node : nodes) {
    if (regions.is_layer(*node)) std::ranges::copy(results_of(*node), std::back_inserter(of_layers));
  }
  std::unordered_set<const Node*> up_to_layers;
  for (const Value* value : upstream(of_layers, sources_of)) up_to_layers.insert(value->producer());
  for (const Node* node : nodes) {
    const bool ends_branch = node->graph().owner() && !up_to_layers.contains(node);
    if (ends_branch || regions.role_of(*node) == NodeRole::Epilogue || regions.is_post_processing(*node))
      reasons.emplace(node, "after the last layers");
  }
}

/// Runtimes fuse a node with the DequantizeLinear before it and the QuantizeLinear after it, unless casts stand
/// between.
void keep_quantized(const std::vector<const Node*>& nodes, Reasons& reasons) {
  for (const Node* node : nodes) {
    if (node->op() == Op::QuantizeLinear && node->input(0)->producer())
      reasons.emplace(node->input(0)->producer(), "as quantized");
    if (node->is({Op::QuantizeLinear, Op::DequantizeLinear})) reasons.emplace(node, "as quantized");
    if (std::ranges::any_of(operands_of(*node), [](Value* value) { return value->producer_if(Op::DequantizeLinear); }))
      reasons.emplace(node, "as quantized");
  }
}

/// The largest finite magnitude.
double peak_of(const Tensor& tensor) {
  float peak = 0;
  for (const float number : tensor.values<float>())
    peak = std::isfinite(number) ? std::max(peak, std::abs(number)) : peak;
  return peak;
}

/// 1 / sqrt(x + epsilon), the factor of a normalisation.
bool is_inverse_deviation(const Node& node) {
  const Node* root = node.op() == Op::Reciprocal ? node.input(0)->producer_if(Op::Sqrt) : nullptr;
  const Node* sum = root ? root->input(0)->producer_if(Op::Add) : nullptr;
  const auto is_epsilon = [](const Value* value) { return scalar_value(value) > 1 / (largest_half * largest_half); };
  return sum && std::ranges::any_of(sum->inputs(), is_epsilon);
}

/// Whether the node's result may leave float16's range, or need more digits, even if its operands do not.
bool widens(const Node& node) {
  using enum Op;
  if (node.op() == Cast) return bit_width(node.input(0)->dtype()) > 8 && node.input(0)->dtype() != DType::Float16;
  if (is_inverse_deviation(node)) return false;
  if (node.op() == Mul) return node.input(0) == node.input(1);
  return node.is({Exp, Pow, Sinh, Cosh, Reciprocal, Range, CumSum, ReduceSum, ReduceSumSquare, ReduceProd, ReduceL1,
                  ReduceL2, Det});
}

/// Whether the node brings a large operand back to a moderate range, as the end of a normalisation does.
bool narrows(const Node& node) {
  using enum Op;
  return has_trait(underlying_op(node), Trait::Layer) || is_inverse_deviation(node) ||
         computes(node, {Attention, Softmax, LogSoftmax, Sigmoid, HardSigmoid, Tanh, Erf, Sin, Cos, Log, Div,
                         LayerNormalization, InstanceNormalization, GroupNormalization, RMSNormalization,
                         BatchNormalization});
}

bool is_out_of_range(const Value* value) {
  const Tensor* tensor = value->constant() ? value->constant() : value->initializer();
  if (!tensor) {
    const Node* fill = value->producer_if(Op::ConstantOfShape);
    tensor = fill ? fill->find<Tensor>("value") : nullptr;
  }
  if (!tensor || tensor->dtype() != DType::Float32) return false;
  const double peak = peak_of(*tensor);
  return peak > largest_half || (peak > 0 && peak < smallest_normal_half);
}

/// A wide tensor is one that may not fit float16. Its producer and its consumers stay in float32.
void keep_wide(const std::vector<const Node*>& nodes, const Values& measured, Reasons& reasons) {
  using enum Op;
  // What follows a tensor that was measured to be wide was measured too, so only the others pass it on.
  const ValueSet seen_wide(measured.begin(), measured.end());
  const auto was_seen_wide = [&seen_wide](const Value* value) { return seen_wide.contains(value); };
  ValueSet wide, examined;
  for (const Node* node : nodes) {
    if (node->op() == Constant || reads_only_shape(*node)) continue;
    if (node->op() == If) {
      for (const Graph* branch : node->subgraphs()) {
        for (const Value* result : results_of(*node)) {
          const Value* returned = branch->outputs().at(result->index());
          if (wide.contains(returned) || is_out_of_range(returned)) wide.insert(result);
        }
      }
      continue;
    }
    bool reads_wide = false, touches_wide = false;
    for (const Value* operand : operands_of(*node)) {
      if (examined.insert(operand).second && is_out_of_range(operand)) wide.insert(operand);
      const bool is_only_a_position =
          node->is({RoiAlign, MaxRoiPool, GridSample, Resize, Upsample}) && operand != node->input(0);
      reads_wide |= is_float32(operand) && wide.contains(operand) && !is_only_a_position;
      touches_wide |= was_seen_wide(operand) && !is_only_a_position;
    }
    const Values results = results_of(*node);
    const bool stays_wide = widens(*node) || (reads_wide && !narrows(*node));
    if (stays_wide) wide.insert(results.begin(), results.end());
    if (stays_wide || reads_wide || touches_wide || std::ranges::any_of(results, was_seen_wide)) {
      reasons.emplace(node, "to avoid overflow or underflow");
    }
  }
}

}  // namespace

Reasons nodes_needing_float32(const Model& model, const Float16Options& options, const Values& wide) {
  const std::vector<const Node*> nodes = nodes_with_branches(model.graph());
  const Regions regions(model);
  Reasons reasons;
  for (const Node* node : options.keep) reasons.emplace(node, "as asked");
  keep_quantized(nodes, reasons);
  keep_precise(nodes, regions, reasons);
  keep_tail(nodes, regions, reasons);
  keep_wide(nodes, wide, reasons);
  return reasons;
}

}  // namespace onnxcut
