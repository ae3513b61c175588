#pragma once

#include <unordered_map>

#include "analysis/walks.h"

namespace onnxcut {

/// Where a node must run, whatever is around it.
enum class Affinity : uint8_t {
  None,
  /// A convolution, a recurrent layer, or a matrix product with learned weights.
  Network,
  /// A selection, RoiAlign, the mean of a softmax's distribution, or a scatter to places that floats decide.
  Host,
};

/// Tells the nodes that decide a model's regions from those that follow their neighbours.
class Affinities {
 public:
  /// `data` has the values of the main graph that are computed from the inputs' elements.
  Affinities(const Model& model, const ValueSet& data) : model_(&model), data_(&data) {}

  /// A node with subgraphs, or a call of a local function, cannot be divided. It has the strongest affinity of the
  /// nodes inside, where the host's is the stronger.
  Affinity of(const Node& node);

 private:
  Affinity own_affinity(const Node& node);
  bool follows_from_floats(Value* indices) const;
  bool has_learned_matrix(const Node& product);
  bool is_data(const Value* value) const;
  const Value* source_of(const Value* value);

  const Model* model_;
  const ValueSet* data_;
  // Each function and each chain of data movement is examined once, however many nodes share it.
  std::unordered_map<const Function*, Affinity> functions_;
  std::unordered_map<const Value*, const Value*> sources_;
};

}  // namespace onnxcut
