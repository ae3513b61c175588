#include "legalize/legality.h"

#include <algorithm>

#include "analysis/look_through.h"
#include "analysis/regions.h"
#include "analysis/walks.h"
#include "batch/operators.h"
#include "lowering/plugins/plugins.h"
#include "onnxcut/ir/registry.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "tail/annotations.h"
#include "tail/operators.h"
#include "tail/recognize.h"

namespace onnxcut::legalization {
namespace {

using Reason = std::optional<std::string>;

/// Only the first node of a dynamic stretch is at fault.
bool starts_dynamic_shape(const Node& node, bool takes_batch) {
  const auto is_static = [&](const Value* value) {
    return takes_batch ? has_shape_from_inputs(value) : !value || value->sizes();
  };
  if (std::ranges::all_of(node.outputs(), is_static)) return false;
  if (node.op() == Op::NonMaxSuppression) return !tail::is_in_fixed_shape_nms(node);
  return std::ranges::all_of(node.inputs(), [&](const Value* input) { return is_static(input) || input->is_input(); });
}

/// The first of the node's operands and results that passes the test.
const Value* find_tensor(const Node& node, const std::function<bool(const Value&)>& test) {
  for (const Values* values : {&node.outputs(), &node.inputs()}) {
    for (const Value* value : *values) {
      if (value && test(*value)) return value;
    }
  }
  return nullptr;
}

/// A symbolic batch is for the target to allow or not, and counts as one image here.
bool has_several_lists(const Node& nms) {
  const Shape* scores = nms.input(1)->shape();
  return nms.op() == tail::operators().combined_nms || !scores || scores->size() != 3 || (*scores)[1] != 1 ||
         ((*scores)[0] != 1 && !((*scores)[0].symbol() && has_shape_from_inputs(nms.input(1))));
}

/// As NonMaxSuppression would see them.
int64_t box_count(const Node& nms) {
  const Shape* boxes = nms.input(0)->shape();
  if (!boxes || boxes->size() < 3 || !(*boxes)[1].is_constant()) return unbounded;
  const int64_t count = *(*boxes)[1].constant();
  if (nms.op() != tail::operators().bounded_nms) return count;
  const auto bounded = tail::BoundedNms::of(nms);
  return count * (bounded.admits_minus_infinity() ? 2 : 1) + bounded.capacity;
}

bool exceeds_k(const Node& top_k, int64_t most) {
  if (top_k.op() == tail::operators().stable_top_k) return tail::StableTopK::of(top_k).k > most;
  // A Compact first becomes one of the other two.
  if (top_k.op() != Op::TopK) return false;
  const std::optional<Dim> k = k_of(top_k);
  return !k || !provably_le(*k, most);
}

bool relies_on_tie_order(const Node& top_k) {
  const auto is_used = [](const Value* indices) { return indices && !indices->uses().empty(); };
  if (top_k.op() == tail::operators().compact) return true;
  return is_used(top_k.output(1)) && !has_annotation(top_k, tail::Annotation::AnyTieOrder);
}

/// The reshapes and the Transpose with which a head lays out a layer's result; nothing for any other node.
Values head_layout(const Node& node, const Regions& regions) {
  constexpr Through layout = Through::Reshapes | Through::Quantization;
  const Node* source = node.op() == Op::Transpose ? look_through(node.input(0), layout)->producer() : nullptr;
  if (!source || regions.role_of(*source) == NodeRole::Host) return {};
  return upstream({node.output()},
                  [&](const Node& step) { return &step == source ? Values{} : Values{step.input(0)}; });
}

}  // namespace

Legality::Legality(const Model& model, const Target& target)
    : model_(&model), target_(&target), takes_batch_(target.dynamic_batch && !batch::batched_inputs(model).empty()) {
  for (const Workaround& workaround : legalization::workarounds()) {
    if (std::ranges::count(target.workarounds, workaround.name) > 0) workarounds_.push_back(&workaround);
  }
  const Regions regions(model);
  for (const Node* node : model.graph().nodes()) {
    is_detector_ |= regions.is_post_processing(*node);
    in_network_[node] = !regions.is_post_processing(*node);
    for (const Value* step : head_layout(*node, regions)) in_network_[step->producer()] = true;
  }
}

bool Legality::is_post_processing(const Node& node) const {
  const auto found = in_network_.find(&node);
  return is_detector_ && (found == in_network_.end() || !found->second);
}

void Legality::inherit_region(const Node& original, const Values& results) {
  const bool in_network = !is_post_processing(original);
  const Node* origin = origin_of(original) ? origin_of(original) : &original;
  upstream(results, [&](const Node& node) {
    if (!in_network_.emplace(&node, in_network).second) return Values{};
    if (node.op() != origin->op() && !tail::is_tail_operator(origin->op())) origins_[&node] = origin;
    return operands_of(node);
  });
}

const Node* Legality::origin_of(const Node& node) const {
  const auto found = origins_.find(&node);
  return found == origins_.end() ? nullptr : found->second;
}

const OperatorLimits* Legality::limits_of(Op op) const {
  if (!is_standard(tail::counterpart_of(op)))
    return limits_of(OperatorId{operator_of(op).domain, operator_of(op).type, {}});
  const auto found = target_->ops.find(to_string(tail::counterpart_of(op)));
  return found == target_->ops.end() ? nullptr : &found->second;
}

const OperatorLimits* Legality::limits_of(const Node& node) const {
  return node.op() == Op::Other ? limits_of(node.operator_id()) : limits_of(node.op());
}

const OperatorLimits* Legality::limits_of(const OperatorId& id) const {
  for (const std::string& key : {cat(id.domain, '.', id.type), cat("*.", id.type), cat(id.domain, ".*"), cat("*.*")}) {
    if (const auto found = target_->ops.find(key); found != target_->ops.end()) return &found->second;
  }
  return nullptr;
}

std::optional<int64_t> Legality::max_rank_of(const Node& node) const {
  const OperatorLimits* limits = limits_of(node);
  return limits && limits->max_rank ? limits->max_rank : target_->max_rank;
}

Reason Legality::missing_operator(const Node& node) const {
  // No chip computes these, and saving may add an Identity anyway.
  if (node.is({Op::Constant, Op::Identity})) return std::nullopt;
  const auto is_missing = [&](const OperatorLimits* limits) {
    return !limits || (limits->network_only && is_post_processing(node));
  };
  if (node.op() == tail::operators().combined_nms ||
      (node.op() == Op::NonMaxSuppression && has_annotation(node, tail::Annotation::CombinedNms))) {
    for (const Op part : {Op::GatherND, Op::ScatterElements, Op::ScatterND}) {
      if (is_missing(limits_of(part))) return cat("the target has no ", part);
    }
  }
  const OperatorLimits* limits = limits_of(node);
  if (!is_missing(limits)) return violation(node, Constraint::Form);
  const OperatorId id = node.operator_id();
  const Reason why_it_stays = lowering::why_plugin_stays(node, model_->opset());
  return cat("the target has no ", printable(id.domain.empty() ? id.type : cat(id.domain, '.', id.type)),
             limits ? " outside the network" : "", why_it_stays ? ", and " + *why_it_stays : "");
}

Reason Legality::violation(const Node& node, Constraint constraint) const {
  const auto reason_if = [](bool is_violated, const auto&... parts) {
    return is_violated ? Reason(cat(parts...)) : std::nullopt;
  };
  static const OperatorLimits none;
  const OperatorLimits* listed = limits_of(node);
  const OperatorLimits& limits = listed ? *listed : none;
  // The tensors of a tail operator are checked once it has been lowered.
  const bool is_internal = tail::is_tail_operator(node.op());
  switch (constraint) {
    case Constraint::StaticShape:
      return reason_if(target_->static_shapes && starts_dynamic_shape(node, takes_batch_), Obstacle::dynamic_shape);
    case Constraint::Operator: return missing_operator(node);
    case Constraint::Form: {
      const Reason mismatch = is_internal ? std::nullopt : misfit(node, limits.forms);
      return mismatch ? Reason(cat("the target has no ", printable(node.op_type()), " with ", *mismatch))
                      : std::nullopt;
    }
    case Constraint::SingleClass:
      return reason_if(limits.single_class && has_several_lists(node),
                       "the target's NMS takes one image and one class");
    case Constraint::MaxBoxes:
      return reason_if(limits.max_boxes && box_count(node) > *limits.max_boxes, "the target's NMS looks at ",
                       limits.max_boxes.value_or(0), " boxes at most");
    case Constraint::MaxK:
      return reason_if(limits.max_k && exceeds_k(node, *limits.max_k), "the target's TopK takes a K of ",
                       limits.max_k.value_or(0), " at most");
    case Constraint::StableTopK:
      return reason_if(!limits.stable && relies_on_tie_order(node), "the target's TopK may not break ties by index");
    case Constraint::Rank: {
      const std::optional<int64_t> most = is_internal ? std::nullopt : max_rank_of(node);
      return reason_if(most && find_tensor(node, [&](const Value& x) { return x.rank() > most; }),
                       "the target stops at rank ", most.value_or(0));
    }
    case Constraint::Type: {
      const std::vector<DType>& types = limits.types.empty() ? target_->types : limits.types;
      // Constants are left to the converter: ONNX demands int64 for many, such as a Reshape's sizes.
      const auto is_foreign = [&](const Value& x) {
        return !x.constant() && x.dtype() != DType::Undefined && std::ranges::count(types, x.dtype()) == 0;
      };
      const Value* foreign = types.empty() || is_internal ? nullptr : find_tensor(node, is_foreign);
      return foreign
                 ? Reason(cat("the target has no ", foreign->dtype(), limits.types.empty() ? "" : " for this operator"))
                 : std::nullopt;
    }
    case Constraint::TailOperator: break;
  }
  return reason_if(is_internal && is_legal(node), "it is an internal operator");
}

bool Legality::needs(const Node& node, const Workaround& workaround) const {
  if (!workaround.operators.empty() && std::ranges::count(workaround.operators, node.op()) == 0) return false;
  return (!workaround.post_processing_only || is_post_processing(node)) && workaround.affects(node);
}

bool Legality::is_legal(const Node& node) const {
  return std::ranges::none_of(saved_model_constraints,
                              [&](Constraint each) { return violation(node, each).has_value(); }) &&
         std::ranges::none_of(workarounds_, [&](const Workaround* each) { return needs(node, *each); });
}

}  // namespace onnxcut::legalization
