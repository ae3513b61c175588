#include "onnxcut/passes/static.h"

#include <algorithm>

#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/passes/fold.h"
#include "onnxcut/passes/opset.h"
#include "static/obstacle.h"
#include "static/outputs.h"
#include "static/pyramid.h"
#include "static/refusal.h"

namespace onnxcut {
namespace {

// The first with TopK's direction, Range, CumSum and ScatterND.
constexpr int64_t oldest_opset = 11;

const Node* first_obstacle(const Model& model) {
  const std::vector<Node*> nodes = model.graph().all_nodes();
  const auto found = std::ranges::find_if(nodes, [](const Node* node) { return obstacle_in(*node).has_value(); });
  return found == nodes.end() ? nullptr : *found;
}

}  // namespace

StaticReport make_static(Model& model, const StaticOptions& options, const Simplifier& simplifier) {
  require_fixed_inputs(model);
  Model original = model.clone();
  simplifier.simplify();
  if (!first_obstacle(model)) return {};
  const bool is_too_old = model.opset() < oldest_opset;
  if (is_too_old) convert_opset(model, oldest_opset);
  // Rewriting keeps what it once knew of a size; padding needs every size in terms of the nodes that are there now.
  infer_shapes(model);
  Padder padder(model, options);
  StaticReport report;
  try {
    padder.lower(model.graph());
    report = wire_outputs(padder);
  } catch (const NodeFailure& failure) {
    refuse(original, *failure.node, failure.what());
  }
  report.changed = true;
  if (is_too_old) report.notes.push_back(cat("The opset is ", oldest_opset, " now, the oldest that can pad rows."));
  Rules rules = folding_rules();
  rules.push_back(merge_pyramid_levels());
  simplifier.rewrite(rules);
  if (const Node* node = first_obstacle(model)) refuse(original, *node, obstacle_in(*node).value_or(""));
  return report;
}

}  // namespace onnxcut
