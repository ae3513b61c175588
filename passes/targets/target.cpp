#include <algorithm>

#include "onnxcut/base/error.h"
#include "targets/limits.h"

namespace onnxcut {
namespace {

using namespace targets;

// The first with TopK's direction, GatherElements, CumSum, and Equal on floats.
constexpr int64_t oldest_opset = 11;

struct Target {
  std::string_view name;
  Limits (*limits)();
};

constexpr Target all_targets[] = {{"onnxruntime", onnxruntime_limits},
                                  {"openvino", openvino_limits},
                                  {"tflite", tflite_limits},
                                  {"tensorrt", tensorrt_limits},
                                  {"npu", npu_limits}};

Limits limits_of(std::string_view name) {
  const auto* target = std::ranges::find(all_targets, name, &Target::name);
  if (target == std::end(all_targets)) {
    throw InputError("there is no target ", quote(name), "; the targets are ", join(target_names()));
  }
  return target->limits();
}

bool breaks(const Node& node, const Limit& limit, const Context& context) {
  if (!limit.operators.empty() && std::ranges::count(limit.operators, node.op()) == 0) return false;
  return !limit.applies || limit.applies(node, context);
}

bool has_static_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->sizes(); });
}

}  // namespace

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const Target& target : all_targets) names.emplace_back(target.name);
  return names;
}

std::vector<Obstacle> find_obstacles(const Model& model, std::string_view target) {
  const Context context(model, target, {});
  const std::vector<Node*> nodes = model.graph().all_nodes();
  std::vector<Obstacle> obstacles;
  for (const Limit& limit : limits_of(target)) {
    Obstacle obstacle{.reason = limit.reason,
                      .is_lowered = limit.lower || limit.goes_with_static || limit.gone_in_opset};
    std::ranges::copy_if(nodes, std::back_inserter(obstacle.nodes),
                         [&](const Node* node) { return breaks(*node, limit, context); });
    if (!obstacle.nodes.empty()) obstacles.push_back(std::move(obstacle));
  }
  return obstacles;
}

int64_t opset_for_target(const Model& model, std::string_view target) {
  const Context context(model, target, {});
  const std::vector<Node*> nodes = model.graph().all_nodes();
  int64_t opset = model.opset();
  for (const Limit& limit : limits_of(target)) {
    if (std::ranges::none_of(nodes, [&](const Node* node) { return breaks(*node, limit, context); })) continue;
    if (limit.lower) opset = std::max(opset, oldest_opset);
    opset = std::min(opset, limit.gone_in_opset.value_or(opset));
  }
  return opset;
}

Rules lowering_rules(const Model& model, std::string_view target, const TargetOptions& options) {
  const auto context = std::make_shared<const Context>(model, target, options);
  Rules rules;
  for (const Limit& limit : limits_of(target)) {
    if (!limit.lower) continue;
    const auto apply = [limit, context](Node& node, Rewriter& build) {
      const bool can_lower = limit.operators.empty() || has_static_inputs(node);
      return can_lower && breaks(node, limit, *context) ? limit.lower(node, build, *context) : no_match;
    };
    // NMS and RoiAlign go first, while what surrounds them can still be recognised.
    const bool leads =
        limit.operators == std::vector{Op::NonMaxSuppression} || limit.operators == std::vector{Op::RoiAlign};
    rules.push_back(
        {limit.name, limit.reason, limit.operators, apply, Exactness::BitExact, leads ? Stage::Main : Stage::Late});
  }
  return rules;
}

}  // namespace onnxcut
