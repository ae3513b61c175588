#include "verify/run/exact_difference.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/walks.h"
#include "verify/outputs/output_traits.h"

namespace onnxcut::verify {
namespace {

bool may_be_real(const Value* value) { return is_float(value->dtype()) || !is_plain(value->dtype()); }

/// Whether another spelling of the same arithmetic could give other bits.
bool rounds(const Node& node) {
  using enum Op;
  if (!is_standard(node.op()) || node.is({QuantizeLinear, DynamicQuantizeLinear, QLinearConv, QLinearMatMul}))
    return true;
  if (std::ranges::none_of(results_of(node), may_be_real)) return false;
  if (node.op() == Cast) return may_be_real(node.input(0)) && node.input(0)->dtype() != node.output()->dtype();
  if (node.is({ScatterElements, ScatterND})) return node.get_string("reduction") != "none";
  return !moves_data(node) &&
         !node.is({Abs, Ceil, Clip,      Concat,    Constant, ConstantOfShape, Floor, If,   Loop, Max, MaxPool, Min,
                   Neg, Pad,  ReduceMax, ReduceMin, Relu,     Round,           Sign,  TopK, Where});
}

/// The real constants that a decision reads.
std::set<double> thresholds_of(const Node& node) {
  std::set<double> numbers;
  for (const Value* operand : decides(node) ? operands_of(node) : Values{}) {
    if (!operand->constant() || !is_float(operand->dtype())) continue;
    for (const double number : operand->constant()->doubles()) {
      if (!std::isnan(number)) numbers.insert(number);
    }
  }
  return numbers;
}

/// The values of one model that rounding may have set apart from what `counterpart` computes.
ValueSet after_rounding(const FedModel& fed, const FedModel& counterpart, const ValueSet& identical) {
  std::set<double> their_thresholds;
  for (const Node* node : counterpart.model.graph().all_nodes()) their_thresholds.merge(thresholds_of(*node));
  // A threshold that only one model has may itself have been rounded.
  Values sources = results_where(fed.model, [&their_thresholds](const Node& node) {
    return rounds(node) || !std::ranges::includes(their_thresholds, thresholds_of(node));
  });
  std::erase_if(sources, [&identical](const Value* value) { return identical.contains(value); });
  for (Value* input : fed.model.graph().inputs()) {
    const auto ours = fed.feeds.find(input->name), theirs = counterpart.feeds.find(input->name);
    if (ours != fed.feeds.end() && (theirs == counterpart.feeds.end() || ours->second != theirs->second))
      sources.push_back(input);
  }
  return downstream_of(fed.model.graph(), sources, [&identical](const Node& node) {
    return std::ranges::all_of(results_of(node), [&](const Value* value) { return identical.contains(value); });
  });
}

}  // namespace

bool differs_without_rounding(const MatchedModels& models, const std::vector<std::string>& outputs) {
  ValueSet identical;
  std::vector<std::pair<const Value*, const Value*>> differing;
  models.visit_matches(outputs, [&](const MatchedTensor& match) {
    if (match.expected == match.actual) {
      identical.insert({&match.value, &match.other});
    } else if (!match.is_padded() && match.expected.dtype() == match.actual.dtype() &&
               match.expected.doubles() != match.actual.doubles()) {
      differing.emplace_back(&match.value, &match.other);
    }
    return true;
  });
  const FedModel first{models.reference, models.reference_feeds}, second{models.other, models.other_feeds};
  ValueSet inexact = after_rounding(first, second, identical);
  inexact.merge(after_rounding(second, first, identical));
  const auto is_exact = [&inexact](const auto& pair) {
    return !inexact.contains(pair.first) && !inexact.contains(pair.second);
  };
  if (std::ranges::any_of(differing, is_exact)) return true;

  // Outputs are known to differ even where one side is padded.
  const auto ours = named_values(models.reference), theirs = named_values(models.other);
  return !outputs.empty() && std::ranges::all_of(outputs, [&](const std::string& name) {
    return ours.contains(name) && theirs.contains(name) && is_exact(std::pair(ours.at(name), theirs.at(name)));
  });
}

}  // namespace onnxcut::verify
