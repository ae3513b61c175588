#pragma once

#include "analysis/regions.h"
#include "onnxcut/inspect/inspect.h"

namespace onnxcut::inspection {

/// A model's dynamic sizes, and the region that they spread through.
class Analysis {
 public:
  explicit Analysis(const Model& original);

  /// The original's stages, before any folding.
  std::vector<StageSummary> stages;
  /// The model, inferred. Where it has dynamic sizes its shape arithmetic is folded, which proves more of them.
  Model model;
  std::string conflict;
  Values inputs;  ///< The real inputs. `model` may also have its weights as inputs, so that folding skips them.
  /// Each symbol and the first value whose shape has it, in order.
  std::vector<std::pair<Dim, const Value*>> symbols;
  ValueSet data;  ///< Computed from the elements of the inputs.
  /// Whether a size depends on the data in another way than by an input that chooses a branch.
  bool has_sizes_from_data = true;
  ValueSet region;  ///< Computed from a tensor whose shape depends on the data.

  /// The type with a display name for each symbol.
  Type labelled(Type type) const;
  std::string label(const Dim& symbol) const { return to_string(labels_.at(symbol)); }

 private:
  void find_symbols();

  std::map<Dim, Dim, Dim::Less> labels_;
};

NodeLabel label_of(const Node& node);

/// The last tensors before the region; none where there is no region.
Values static_frontier(const Analysis& analysis);

/// The thresholds and limits that one node applies.
std::vector<Setting> settings_of(const Node& node, bool has_boxes);

/// Whether the model suppresses or pools boxes.
bool is_detector(const Model& model);

/// `path` is for the commands.
std::vector<Advice> advice_on(const Model& model, const Inspection& inspection, const std::string& path);

Matches find_matches(const Model& original, const Analysis& analysis, const std::string& pattern);

/// The tail from `cut` on, in DOT.
std::string draw(const Analysis& analysis, const Values& cut);

}  // namespace onnxcut::inspection
