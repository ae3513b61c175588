#include "static/precompute.h"

#include <unordered_map>

#include "eval/evaluate.h"
#include "ops/traits.h"
#include "static/obstacle.h"

namespace onnxcut {
namespace {

constexpr int64_t most_elements = 1 << 20;
constexpr int deepest = 128;

// `known` caches successes only, since the first failure ends the whole search.
Value* precomputed(Builder& build, Value* value, int depth, std::unordered_map<const Value*, Value*>& known) {
  if (value->constant()) return value;
  if (const auto found = known.find(value); found != known.end()) return found->second;
  const Node* node = value->producer();
  if (!node || depth == deepest || !node->subgraphs().empty() || !is_deterministic(*node) || !value->sizes() ||
      element_count(*value->sizes()) > most_elements) {
    return nullptr;
  }
  Values inputs;
  for (Value* input : node->inputs()) {
    inputs.push_back(input ? precomputed(build, input, depth + 1, known) : nullptr);
    if (input && !inputs.back()) return nullptr;
  }
  const auto results = evaluate(build.model(), build.copy(*node, inputs));
  return results ? known[value] = build.constant(results->at(value->index())) : nullptr;
}

Replacement precompute(Node& node, Rewriter& build) {
  for (Value* operand : shape_operands(node)) {
    if (Value* sizes = operand && !operand->constant() ? precomputed(build, operand) : nullptr) {
      build.replace(operand, sizes);
      return edited;
    }
  }
  return no_match;
}

}  // namespace

Value* precomputed(Builder& build, Value* value) {
  std::unordered_map<const Value*, Value*> known;
  return precomputed(build, value, 0, known);
}

Rule precompute_sizes() {
  return {"precompute_sizes",
          "Resize(x, f(DequantizeLinear(constant))) = Resize(x, constant)",
          {},
          precompute,
          Exactness::BitExact,
          Stage::Late};
}

}  // namespace onnxcut
