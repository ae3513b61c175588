#include "rewrite/budget.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

namespace onnxcut {
namespace {

// A node takes about as much room as this, so such growth is free.
constexpr int64_t negligible = 256;

bool multiplies_by_weights(const Node& node) { return node.is({Op::Conv, Op::ConvTranspose, Op::Gemm, Op::MatMul}); }

// Only the weights of layers count, since folding hardly changes those. A shared weight counts once.
uint64_t weight_bytes(const Model& model) {
  uint64_t total = 0;
  std::unordered_set<const Value*> seen;
  for (const Node* node : model.graph().all_nodes()) {
    const Value* weight = multiplies_by_weights(*node) ? node->input(1) : nullptr;
    while (weight && weight->producer() &&
           weight->producer()->is({Op::DequantizeLinear, Op::Identity, Op::Transpose})) {
      weight = weight->producer()->input(0);
    }
    if (weight && weight->constant() && seen.insert(weight).second) total += weight->constant()->byte_size();
  }
  return total;
}

// The bytes that an earlier run may have spent its budget on: constants up to `most` bytes that are no layer's weights.
int64_t table_bytes(const Model& model, int64_t most) {
  const auto is_parameter = [](const Use& use) {
    return multiplies_by_weights(*use.node) ||
           use.node->is({Op::DequantizeLinear, Op::BatchNormalization, Op::LayerNormalization});
  };
  int64_t total = 0;
  for (const Graph* graph : model.graph().all_graphs()) {
    for (const Value* value : graph->initializers()) {
      if (!value->constant() || std::ranges::all_of(value->uses(), is_parameter)) continue;
      const auto bytes = static_cast<int64_t>(value->constant()->byte_size());
      if (bytes > negligible && bytes <= most) total += bytes;
    }
  }
  return total;
}

int64_t constant_bytes(const Model& model) {
  size_t total = 0;
  for (const Graph* graph : model.graph().all_graphs()) {
    for (const Value* value : graph->initializers()) {
      if (value->constant() && !value->uses().empty()) total += value->constant()->byte_size();
    }
  }
  for (const Node* node : model.graph().all_nodes()) {
    if (node->op() == Op::Constant && node->is_used() && node->output()->constant())
      total += node->output()->constant()->byte_size();
  }
  return static_cast<int64_t>(total);
}

}  // namespace

void SizeBudget::update(const Model& model) {
  each_ = static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor(weight_bytes(model)) / 8, 16 << 10, 16 << 20));
  const int64_t size = constant_bytes(model);
  if (!first_size_) first_size_ = size;
  left_ = 3 * each_ - std::max(table_bytes(model, 3 * each_), size - *first_size_);
}

bool SizeBudget::spend(int64_t bytes) {
  if (bytes > negligible && (bytes > each_ || bytes > left_)) return false;
  if (bytes > negligible || bytes < 0) left_ = std::min(left_ - bytes, 3 * each_);
  return true;
}

}  // namespace onnxcut
