#include "lowering/plugins/plugins.h"

#include <algorithm>

#include "batch/isolate.h"
#include "ir/plugins.h"
#include "lowering/plugins/forms.h"
#include "lowering/shapes.h"
#include "onnxcut/infer/infer.h"
#include "opset/opset.h"
#include "tail/operators.h"

namespace onnxcut::lowering {
namespace {

using PluginForm = std::variant<EfficientNms, BatchedNms, MmcvRoiAlign>;

/// The first opset that has all the operators of a tail.
constexpr int64_t opset_with_tail = 11;

PluginForm form_of(const Node& node, int64_t opset) {
  if (node.get_string("plugin_version", "1") != "1" || !node.get_string("plugin_namespace", "").empty())
    throw Refusal("only version 1 of the plugin, in no namespace, is known");
  if (!has_published_operands(node)) throw Refusal("its inputs and outputs are not those of the published plugin");
  if (plugin_needs_fixed_shapes(node, opset)) throw Refusal("its inputs must have fixed shapes, also in the batch");
  const std::optional<Plugin> plugin = plugin_of(node.op());
  if (plugin == Plugin::EfficientNms) return EfficientNms(node);
  if (plugin == Plugin::MmcvRoiAlign) return MmcvRoiAlign(node, opset);
  return BatchedNms(node);
}

Replacement lower_plugin(Node& node, Rewriter& build, const LoweringOptions& /*options*/) try {
  Values results = std::visit([&build](const auto& form) { return form.build(build); }, form_of(node, build.opset()));
  results.resize(node.outputs().size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = node.output(i) ? build.cast(results[i], node.output(i)->dtype()) : nullptr;
  return results;
} catch (const Refusal& refusal) {
  return build.decline(refusal.what());
}

}  // namespace

std::vector<Lowering> plugin_lowerings() {
  using enum Op;
  const tail::Operators& tail = tail::operators();
  const auto row = [](std::string name, std::string description, std::vector<Op> from, std::vector<Op> emits) {
    return Lowering{.name = std::move(name),
                    .description = std::move(description),
                    .from = std::move(from),
                    .removes = {Constraint::Operator},
                    .emits = std::move(emits),
                    .accuracy = Accuracy::ChangesRounding,
                    .apply = lower_plugin,
                    .takes_symbolic_sizes = true};
  };
  return {
      row("lower_efficient_nms", "One NMS over the best 5000 pairs of a box and a class",
          operators_of({Plugin::EfficientNms}),
          {Gather, tail.combined_nms, tail.bounded_nms, tail.stable_top_k, Where, Less, Exp, Sigmoid, ReduceSum, Range,
           Expand}),
      row("lower_batched_nms", "NMS on each class's best boxes, and a TopK over the survivors",
          operators_of({Plugin::BatchedNms, Plugin::BatchedNmsDynamic, Plugin::MmdeployNms}),
          {Gather, tail.bounded_nms, tail.stable_top_k, Transpose, Where, And, Or, Not, Clip, ReduceSum, Range, Expand,
           ConstantOfShape}),
      row("lower_mmcv_roi_align", "RoiAlign, with a MaxPool for the maximum; Gathers or products before opset 16",
          operators_of({Plugin::MmcvRoiAlign}),
          {Gather, RoiAlign, MaxPool, MatMul, Transpose, Clip, Floor, Ceil, Expand, ReduceSum, Where, Not}),
  };
}

std::vector<const Node*> plugin_nodes(const Model& model) {
  std::vector<const Node*> nodes = model.graph().all_nodes();
  std::erase_if(nodes, [](const Node* node) { return !plugin_of(node->op()); });
  return nodes;
}

std::optional<std::string> why_plugin_stays(const Node& node, int64_t opset) try {
  if (plugin_of(node.op())) form_of(node, opset);
  return std::nullopt;
} catch (const Refusal& refusal) {
  return refusal.what();
}

bool plugin_needs_fixed_shapes(const Node& node, int64_t opset) {
  const std::optional<Plugin> plugin = plugin_of(node.op());
  return plugin && !has_static_inputs(node) &&
         (plugin != Plugin::MmcvRoiAlign || MmcvRoiAlign::needs_newer_opset(node, opset));
}

int64_t opset_for_plugins(const Model& model) {
  int64_t opset = model.opset();
  for (const Node* node : plugin_nodes(model)) {
    const bool needs_half_pixel =
        plugin_of(node->op()) == Plugin::MmcvRoiAlign && MmcvRoiAlign::needs_newer_opset(*node, opset);
    opset = std::max(opset, needs_half_pixel ? MmcvRoiAlign::opset_with_half_pixel : opset_with_tail);
  }
  return opset;
}

void lower_plugins(Model& model) {
  if (const int64_t opset = opset_for_plugins(model); opset != model.opset()) convert_opset(model, opset);
  infer_shapes(model);
  std::vector<Node*> waiting = model.graph().all_nodes();
  std::erase_if(waiting, [&model](const Node* node) { return !plugin_needs_fixed_shapes(*node, model.opset()); });
  batch::give_fixed_sizes(model, waiting);
  Rules rules;
  for (const Lowering& lowering : plugin_lowerings()) {
    rules.push_back({lowering.name, lowering.description, lowering.from,
                     [](Node& node, Rewriter& build) { return lower_plugin(node, build, {}); }});
  }
  rewrite(model, rules);
}

}  // namespace onnxcut::lowering
