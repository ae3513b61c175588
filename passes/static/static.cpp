#include "onnxcut/passes/static.h"

#include <algorithm>

#include "batch/isolate.h"
#include "batch/operators.h"
#include "fold/fold.h"
#include "io/limits.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/passes/simplify.h"
#include "opset/newest_forms.h"
#include "opset/opset.h"
#include "static/declared_shapes.h"
#include "static/loop/loop.h"
#include "static/loop/sequence.h"
#include "static/loop/slices.h"
#include "static/obstacle.h"
#include "static/outputs.h"
#include "static/precompute.h"
#include "static/pyramid.h"
#include "static/refusal.h"

namespace onnxcut {
namespace {

// The first opset with TopK's `largest`, Range, CumSum and ScatterND.
constexpr int64_t oldest_opset = 11;

std::vector<Node*> obstacles_among(std::vector<Node*> nodes) {
  std::erase_if(nodes, [](const Node* node) { return !obstacle_in(*node); });
  return nodes;
}

const Node* first_obstacle(const Model& model) {
  for (const Node* node : model.graph().all_nodes()) {
    if (obstacle_in(*node)) return node;
  }
  return nullptr;
}

bool contains(const Model& model, std::initializer_list<Op> operators) {
  return std::ranges::any_of(model.graph().all_nodes(), [&](const Node* node) { return node->is(operators); });
}

void fold_with(const Rules& more, const PassRunner& passes) {
  Rules rules = folding_rules();
  rules.insert(rules.end(), more.begin(), more.end());
  passes.rewrite(rules);
}

StaticReport pad_rows(Model& model, const StaticOptions& options) {
  // Rewrites leave symbols of removed nodes in the shapes, and the padder needs each size from a live node.
  infer_shapes(model);
  Padder padder(model, options);
  padder.lower(model.graph());
  return wire_outputs(padder);
}

// Running all iterations at once gives the smaller graph, so unrolling is the second choice.
StaticReport pad_rows_and_loops(Model& model, const StaticOptions& options, const PassRunner& passes) {
  if (!contains(model, {Op::Loop, Op::Scan})) return pad_rows(model, options);
  fold_with({gather_single_row()}, passes);
  try {
    return pad_rows(model, options);
  } catch (const NodeFailure&) {
    model.graph().remove_dead_code();
    infer_shapes(model);
    passes.rewrite({loop_unrolling(most_unrolled_iterations, most_unrolled_nodes)});
    passes.simplify();
    passes.rewrite({stack_appended_tensors()});
    passes.simplify();
    return pad_rows(model, options);
  }
}

}  // namespace

StaticReport make_static(Model& model, const StaticOptions& options, const PassRunner& passes) {
  require_fixed_inputs(model);
  const std::vector<std::string> shape_notes = trust_declared_shapes(model);
  Model original = model.clone();
  passes.simplify();
  if (contains(model, {Op::DequantizeLinear})) {
    fold_with({precompute_sizes()}, passes);
    passes.simplify();
  }
  if (!first_obstacle(model)) return {.notes = shape_notes};
  if (const std::string reason = io::limits::unknown_opset(model.opset()); !reason.empty()) {
    throw RequestError("no shape can be derived, since ", reason);
  }
  replace_newest_forms_of_dynamic_shape(model);
  const bool is_too_old = model.opset() < oldest_opset;
  if (is_too_old) convert_opset(model, oldest_opset);
  std::vector<batch::ImageOutput> image_outputs;
  if (!batch::batched_inputs(model).empty()) {
    infer_shapes(model);
    image_outputs = batch::isolate_image(model, obstacles_among(model.graph().nodes()));
    passes.simplify();
  }
  StaticReport report;
  try {
    report = pad_rows_and_loops(model, options, passes);
  } catch (const NodeFailure& failure) {
    refuse(original, *failure.node, failure.what());
  }
  batch::join_outputs(model, image_outputs);
  report.changed = true;
  if (!image_outputs.empty() && !report.outputs.empty()) {
    const bool is_one_list = std::ranges::any_of(image_outputs, &batch::ImageOutput::has_rows);
    report.notes.push_back(cat("The batch stays symbolic, with that many rows ",
                               is_one_list ? "times the batch size." : "and a count for each image."));
  }
  report.notes.insert(report.notes.end(), shape_notes.begin(), shape_notes.end());
  if (is_too_old) report.notes.push_back(cat("The opset is ", oldest_opset, " now, the oldest that can pad rows."));
  // The padded form ranks NaN in its own way already, so a full sort need not stay for its sake.
  fold_with({merge_pyramid_levels(), top_k_shrinking(false)}, passes);
  if (const Node* node = first_obstacle(model)) refuse(original, *node, obstacle_in(*node).value_or(""));
  return report;
}

}  // namespace onnxcut
