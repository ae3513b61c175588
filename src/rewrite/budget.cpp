#include "rewrite/budget.h"

#include <algorithm>
#include <bit>

namespace onnxcut {
namespace {

// Only the weights of layers count. Folding hardly changes those, so a second run gets no larger a budget.
uint64_t weight_bytes(const Model& model) {
  uint64_t total = 0;
  for (const Node* node : model.graph().all_nodes()) {
    const Value* weight = node->is({Op::Conv, Op::ConvTranspose, Op::Gemm, Op::MatMul}) ? node->input(1) : nullptr;
    while (weight && weight->producer() &&
           weight->producer()->is({Op::DequantizeLinear, Op::Identity, Op::Transpose})) {
      weight = weight->producer()->input(0);
    }
    if (weight && weight->constant()) total += weight->constant()->byte_size();
  }
  return total;
}

}  // namespace

SizeBudget::SizeBudget(const Model& model)
    : each_(static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor(weight_bytes(model)) / 8, 16 << 10, 16 << 20))),
      left_(3 * each_) {}

bool SizeBudget::spend(int64_t bytes) {
  // A node takes about as much room as this, so such growth is free.
  constexpr int64_t negligible = 256;
  if (bytes > negligible && (bytes > each_ || bytes > left_)) return false;
  if (bytes > negligible || bytes < 0) left_ = std::min(left_ - bytes, 3 * each_);
  return true;
}

}  // namespace onnxcut
