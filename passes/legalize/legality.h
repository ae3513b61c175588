#pragma once

#include <unordered_map>

#include "legalize/legalize.h"
#include "legalize/workarounds.h"
#include "lowering/lowering.h"

namespace onnxcut::legalization {

using lowering::Constraint;

/// Says which nodes of one model a target accepts. It knows no lowering, so that what is legal is declared apart from
/// how to get there.
class Legality {
 public:
  Legality(const Model& model, const Target& target);

  const Target& target() const { return *target_; }
  /// The workarounds that the target lists.
  const std::vector<const Workaround*>& workarounds() const { return workarounds_; }

  /// Null where the target does not list the operator, or a tail operator's counterpart.
  const OperatorLimits* limits_of(Op op) const;
  std::optional<int64_t> max_rank_of(const Node& node) const;
  bool is_post_processing(const Node& node) const;

  /// The reason, where the node violates this constraint.
  std::optional<std::string> violation(const Node& node, Constraint constraint) const;
  bool needs(const Node& node, const Workaround& workaround) const;
  /// Whether the node violates nothing and needs no workaround. Being a tail operator does not count.
  bool is_legal(const Node& node) const;

  /// The nodes behind `results` that a lowering of `original` has made belong to the same region as that node.
  void inherit_region(const Node& original, const Values& results);
  /// The model's own node, now removed, whose lowering has made this one; else null.
  const Node* origin_of(const Node& node) const;

 private:
  const OperatorLimits* limits_of(const OperatorId& id) const;
  const OperatorLimits* limits_of(const Node& node) const;
  std::optional<std::string> missing_operator(const Node& node) const;

  const Model* model_;
  const Target* target_;
  std::vector<const Workaround*> workarounds_;
  bool is_detector_ = false;
  bool takes_batch_;  // the model has a symbolic batch, and the target allows it
  std::unordered_map<const Node*, bool> in_network_;
  std::unordered_map<const Node*, const Node*> origins_;
};

/// Every constraint that a saved model may violate.
inline constexpr Constraint saved_model_constraints[] = {
    Constraint::StaticShape, Constraint::Operator,   Constraint::SingleClass, Constraint::MaxBoxes,
    Constraint::MaxK,        Constraint::StableTopK, Constraint::Rank,        Constraint::Type};

}  // namespace onnxcut::legalization
