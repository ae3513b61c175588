#pragma once

#include "onnxcut/ir/model.h"

/// A static model as alternating parts: the network, for an accelerator, and all else, for the host.
namespace onnxcut {

struct Part {
  bool is_network = true;
  Model model;
};

/// The parts run in order. Each takes its inputs by name, from the model's inputs and from the outputs of earlier
/// parts, and may give one of the model's inputs a batch axis.
struct Partition {
  std::vector<Port> inputs, outputs;  ///< The whole model's.
  std::vector<Part> parts;
};

/// Divides an inferred model along its `Regions`. What enters or leaves a network part is float32 and has a batch axis;
/// only an input or an output of the model that float32 could not hold, such as a token id, stays as it is. Throws
/// RequestError where a tensor between two parts has no fixed shape.
Partition partition(const Model& model);

/// The parts as one inferred model. Throws InputError where they do not fit each other.
Model join(const Partition& partition);

}  // namespace onnxcut
