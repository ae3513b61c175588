#pragma once

#include "onnxcut/ir/model.h"

/// Computing in another element type throughout a model. Each takes an inferred model without local functions; infer
/// it again afterwards.
namespace onnxcut {

/// Which tensors of the type `from` get the type `to`.
struct Retyping {
  DType from, to;
  /// Asked of the inputs of graphs and the results of nodes.
  std::function<bool(const Value&)> changes;
  /// Asked of each use, those by a graph's outputs too.
  std::function<bool(const Use&)> takes_new_type;
};

/// Converts constants, and puts a Cast wherever a tensor and its use disagree. Integers that do not fit are clamped.
/// Returns the number of tensors that changed.
size_t retype(Model& model, const Retyping& how);

/// Whether it is a standard operator that looks at its tensors' values and not at their bits, on tensors of known type.
bool can_change_types(const Node& node);

/// Turns float16 and bfloat16 into float32, and returns the number of tensors that changed. With `interface`, the
/// model's inputs and outputs do too.
size_t convert_to_float32(Model& model, bool interface);

struct Int32Options {
  /// What is taken to fit into int32 without a proof.
  enum class Trust : uint8_t {
    Nothing,
    Inputs,      ///< Sizes, indices and fed integers, and what provably fits if they do.
    Everything,  ///< But for constants that do not fit, and what is computed from them.
  };
  Trust trust = Trust::Inputs;
  bool interface = true;  ///< Whether the model's inputs and outputs change too.
};

struct Int32Report {
  size_t narrowed = 0;
  size_t unproven = 0;             ///< Of those.
  std::vector<const Node*> large;  ///< The nodes that stay in int64 since their results may not fit.
};

/// Turns int64 into int32 wherever ONNX allows that and the values fit.
Int32Report convert_to_int32(Model& model, const Int32Options& options);

}  // namespace onnxcut
