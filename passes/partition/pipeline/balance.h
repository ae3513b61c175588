#pragma once

#include "partition/pipeline/schedule.h"

namespace onnxcut::pipeline {

/// What it costs to pass each tensor of a model from one stage to another.
class Traffic {
 public:
  /// The model must be inferred.
  Traffic(const Model& model, const ValueSet& varying);

  /// At usual sizes of the inputs. Nothing for a tensor of unknown type or rank, and for an input of a KV cache.
  std::optional<double> bytes_of(const Value* value) const;
  /// Whether it is computed from a KV cache, with no weights in between.
  bool is_inside_attention(const Value* value) const { return attention_.contains(value); }

 private:
  std::unordered_map<const Value*, double> bytes_;
  ValueSet attention_;
};

/// Where each of `count` stages ends in `nodes`, so that their weights are about equal and few bytes cross. Throws
/// RequestError where there are too few places to cut.
std::vector<size_t> balanced_ends(const std::vector<Node*>& nodes, size_t count, const ValueSet& varying,
                                  const Traffic& traffic);

}  // namespace onnxcut::pipeline
