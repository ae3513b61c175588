// Matches the violations that Legality finds with the lowerings that remove them.
#include "legalize/legalize.h"

#include <algorithm>

#include "analysis/walks.h"
#include "batch/operators.h"
#include "fold/fold.h"
#include "functions/inline.h"
#include "infer/int32_fit.h"
#include "legalize/constants.h"
#include "legalize/format.h"
#include "legalize/legality.h"
#include "lowering/plugins/plugins.h"
#include "lowering/shapes.h"
#include "opset/expand.h"
#include "opset/newest_forms.h"
#include "opset/opset.h"
#include "tail/annotations.h"
#include "tail/recognize.h"
#include "tail/standard.h"

namespace onnxcut {
namespace {

using namespace legalization;
using lowering::has_static_inputs;
using lowering::Lowering;
using lowering::LoweringOptions;
using lowering::lowerings;

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::ranges::find(range, item) != range.end();
}

/// Whether the target has the operator that does the lowering's work, in post-processing too.
bool target_has_main_operator(const Lowering& lowering, const Legality& legality) {
  const OperatorLimits* limits = lowering.emits.empty() ? nullptr : legality.limits_of(lowering.emits.front());
  return lowering.emits.empty() || (limits && !limits->network_only);
}

/// A lowering is usable if the target has the operator that does its work, or another lowering takes that away.
bool is_usable(const Lowering& lowering, const Legality& legality) {
  return target_has_main_operator(lowering, legality) || std::ranges::any_of(lowerings(), [&](const Lowering& next) {
           return contains(next.from, lowering.emits.front()) && contains(next.removes, Constraint::Operator) &&
                  target_has_main_operator(next, legality);
         });
}

/// Whether --static, which runs first, does away with the node.
bool is_removed_by_static(const Node& node, const Model& model) {
  const auto is_dynamic = [](const Value* value) { return value && !value->sizes(); };
  return node.is({Op::Compress, Op::If, Op::Loop, Op::NonZero, Op::Shape, Op::Size, Op::Unique}) ||
         model.function_of(node) ||
         (is_standard(node.op()) &&
          (std::ranges::any_of(node.inputs(), is_dynamic) || std::ranges::any_of(node.outputs(), is_dynamic)));
}

bool has_lowering(const Node& node, Constraint constraint, const Model& model, const Legality& legality) {
  if (lowering::why_plugin_stays(node, model.opset())) return false;
  return std::ranges::any_of(lowerings(), [&](const Lowering& lowering) {
    const bool changes_form = constraint == Constraint::Operator && contains(lowering.removes, Constraint::Form) &&
                              legality.violation(node, Constraint::Form);
    if (!(changes_form || contains(lowering.removes, constraint)) || !is_usable(lowering, legality)) return false;
    if (!lowering.from.empty()) return std::ranges::count(lowering.from, node.op(), tail::counterpart_of) > 0;
    return constraint != Constraint::Operator || has_definition(node, model.opset());
  });
}

std::vector<Obstacle> obstacles_in(const Model& model, const Legality& legality) {
  std::vector<Obstacle> obstacles;
  std::map<std::pair<std::string, bool>, size_t> places;
  const auto add = [&](const Node* node, std::string reason, bool is_lowered) {
    if (const Node* origin = legality.origin_of(*node)) reason += cat(", which lowering ", origin->op_type(), " needs");
    const auto [place, is_new] = places.emplace(std::pair(reason, is_lowered), obstacles.size());
    if (is_new) obstacles.push_back({reason, {}, is_lowered});
    obstacles[place->second].nodes.push_back(node);
  };
  const auto fits = legality.target().narrows_int64 ? std::optional(Int32Fits(model)) : std::nullopt;
  for (const Node* node : model.graph().all_nodes()) {
    if (batch::is_batch_operator(node->op())) continue;
    if (!legality.target().post_processing && legality.is_post_processing(*node)) {
      add(node, std::string(Obstacle::post_processing), false);
      continue;
    }
    for (const Constraint constraint : saved_model_constraints) {
      const std::optional<std::string> reason = legality.violation(*node, constraint);
      if (!reason) continue;
      const bool is_about_shapes = constraint == Constraint::StaticShape || constraint == Constraint::Operator;
      add(node, *reason,
          (is_about_shapes && is_removed_by_static(*node, model)) || has_lowering(*node, constraint, model, legality));
    }
    for (const Workaround* workaround : legality.workarounds()) {
      if (legality.needs(*node, *workaround))
        add(node, cat("in the target, ", workaround->fault), !workaround->lowerings.empty());
    }
    // The marker of padding only has to sort last.
    if (fits && fits->may_overflow(*node) && !has_annotation(*node, tail::Annotation::RanksLast))
      add(node, std::string(Obstacle::overflow), false);
  }
  return obstacles;
}

/// Applies the lowering to the nodes that have a violation which it removes.
Rule rule_of(const Lowering& lowering, Legality& legality, const LoweringOptions& options) {
  std::vector<const Workaround*> workarounds = legality.workarounds();
  std::erase_if(workarounds, [&](const Workaround* each) { return !contains(each->lowerings, lowering.name); });
  const auto apply = [&lowering, &legality, workarounds, options](Node& node, Rewriter& build) {
    const auto is_violated = [&](Constraint constraint) { return legality.violation(node, constraint).has_value(); };
    const auto is_needed = [&](const Workaround* workaround) { return legality.needs(node, *workaround); };
    if (batch::is_batch_operator(node.op())) return no_match;
    if (!lowering.from.empty() && !lowering.takes_symbolic_sizes && !has_static_inputs(node)) return no_match;
    if (std::ranges::none_of(lowering.removes, is_violated) && std::ranges::none_of(workarounds, is_needed))
      return no_match;

    // A lowering that edits the graph itself shows its results only to the node's consumers.
    std::vector<Use> consumers;
    for (const Value* result : results_of(node)) std::ranges::copy(result->uses(), std::back_inserter(consumers));
    LoweringOptions own = options;
    own.max_rank = legality.max_rank_of(node).value_or(unbounded);
    Replacement replacement = lowering.apply(node, build, own);
    Values results = replacement.values;
    for (const Use& use : consumers) results.push_back(use.node->input(use.index));
    if (replacement.matched) legality.inherit_region(node, results);
    return replacement;
  };
  // The large operators go first, so that no work is spent on the nodes that they leave unused.
  const bool goes_first = std::ranges::any_of(lowering.from, tail::is_tail_operator);
  // A target needs its lowerings whatever they do to rounding, so --exact must not leave them out.
  return {lowering.name, lowering.description, lowering.from,
          apply,         Exactness::BitExact,  goes_first ? Stage::Main : Stage::Late};
}

Rules lowering_rules(Legality& legality, const LegalizeOptions& given) {
  LoweringOptions options;
  options.max_candidates = given.max_candidates.value_or(options.max_candidates);
  options.rounds = given.rounds.value_or(options.rounds);
  if (const OperatorLimits* top_k = legality.limits_of(Op::TopK)) options.max_k = top_k->max_k.value_or(unbounded);
  if (const OperatorLimits* nms = legality.limits_of(Op::NonMaxSuppression))
    options.max_boxes = nms->max_boxes.value_or(unbounded);

  std::vector<const Lowering*> chosen;
  for (const Lowering& lowering : lowerings()) {
    if (is_usable(lowering, legality)) chosen.push_back(&lowering);
  }
  std::ranges::stable_partition(
      chosen, [&](const Lowering* lowering) { return target_has_main_operator(*lowering, legality); });
  Rules rules = folding_rules();
  for (const Lowering* lowering : chosen) rules.push_back(rule_of(*lowering, legality, options));
  return rules;
}

/// For the nodes that fit none of their operator's forms, which an older opset often cannot spell either.
Rules misfit_rules(Legality& legality, const LegalizeOptions& options) {
  Rules rules = lowering_rules(legality, options);
  for (Rule& rule : rules) {
    rule.apply = [apply = rule.apply, &legality](Node& node, Rewriter& build) {
      return legality.violation(node, Constraint::Form) ? apply(node, build) : no_match;
    };
  }
  return rules;
}

/// A legal node stays as it is, so a model that has been legalized does not change again.
Rules recognition_rules(Legality& legality) {
  const auto apply = [&legality](Node& node, Rewriter& build) {
    const Replacement replacement = legality.is_legal(node) ? no_match : tail::recognize(node, build);
    legality.inherit_region(node, replacement.values);
    return replacement;
  };
  Rules rules = folding_rules();
  std::ranges::copy(inlining_rules(), std::back_inserter(rules));
  rules.push_back({"recognize_tail_operator",
                   "a saved tail operator is one again",
                   {Op::NonMaxSuppression, Op::TopK, Op::RoiAlign},
                   apply});
  return rules;
}

bool lacks_a_plugin(const Model& model, const Target& target) {
  const Legality legality(model, target);
  return std::ranges::any_of(lowering::plugin_nodes(model),
                             [&](const Node* node) { return !legality.limits_of(node->op()); });
}

/// Some converters refuse a graph that has been folded away entirely.
void keep_a_node(Graph& graph) {
  if (!graph.nodes().empty() || graph.outputs().empty() || !graph.outputs()[0]->constant()) return;
  Value* constant = graph.outputs()[0];
  Value* copy = graph.add_node(Op::Identity, {constant}).output();
  copy->facts.type = constant->facts.type;
  graph.set_output(0, copy);
}

}  // namespace

std::vector<Obstacle> find_obstacles(const Model& model, const Target& target) {
  return obstacles_in(model, Legality(model, target));
}

std::vector<Obstacle> legalize(Model& model, const Target& target, const LegalizeOptions& options) {
  const auto run = [&](const Rules& rules) {
    options.run_rules ? options.run_rules(rules) : void(rewrite(model, rules));
  };
  if (model.opset() < oldest_opset && std::ranges::any_of(find_obstacles(model, target), &Obstacle::is_lowered)) {
    convert_opset(model, oldest_opset);
  }
  if (const int64_t wanted = std::min(lowering::opset_for_plugins(model), target.max_opset.value_or(unbounded));
      wanted > model.opset() && lacks_a_plugin(model, target)) {
    convert_opset(model, wanted);
  }
  // Lowerings and target files describe the operators as they were before their newest modes.
  if (model.opset() > opset_before_newest_forms) convert_opset(model, opset_before_newest_forms);
  if (model.opset() > target.max_opset.value_or(unbounded)) {
    Legality legality(model, target);
    run(misfit_rules(legality, options));
    convert_opset(model, *target.max_opset);
  }
  Legality legality(model, target);
  run(recognition_rules(legality));
  const Rules rules = lowering_rules(legality, options);
  run(rules);
  // What no lowering could make legal must still be standard ONNX.
  if (tail::lower_to_standard_operators(model)) {
    run(rules);
    tail::lower_to_standard_operators(model);
  }
  if (fold_obstacles(model, obstacles_in(model, legality))) run(rules);
  keep_a_node(model.graph());
  return obstacles_in(model, legality);
}

}  // namespace onnxcut
