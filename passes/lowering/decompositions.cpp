// The lowerings that opset conversion shares: our own decompositions, and the functions of the ONNX standard.
#include "lowering/rewrites.h"
#include "opset/decompose/decompose.h"
#include "opset/expand.h"

namespace onnxcut::lowering {
namespace {

Replacement expanded(Node& node, Rewriter& build, const LoweringOptions& /*options*/) try {
  return expansion_of(node, build);
} catch (const Refusal& refusal) {
  return build.decline(refusal.what());
}

}  // namespace

std::vector<Lowering> decomposition_lowerings() {
  std::vector<Lowering> rows;
  for (const decompose::Decomposition& each : decompose::decompositions()) {
    rows.push_back({.name = each.name,
                    .description = each.description,
                    .from = each.from,
                    .removes = {Constraint::Operator},
                    .emits = each.emits,
                    .accuracy = each.is_exact ? Accuracy::Exact : Accuracy::ChangesRounding,
                    .apply = expanded,
                    .takes_symbolic_sizes = true});
  }
  return rows;
}

Replacement expand_function(Node& node, Rewriter& build, const LoweringOptions& options) {
  if (is_runtime_layer_norm(node, build.opset())) return expanded(node, build, options);
  if (!node.output() || !(node.output()->sizes() || options.allows_loops)) return no_match;
  if (decompose::decomposition_of(node.op()) || !has_definition(node, build.opset())) return no_match;
  return expanded(node, build, options);
}

}  // namespace onnxcut::lowering
