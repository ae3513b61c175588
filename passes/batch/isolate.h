#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut::batch {

/// An output that is now that of one image, and how the batch had it.
struct ImageOutput {
  size_t index = 0;
  int64_t axis = 0;       ///< Along it, the images follow each other.
  bool has_rows = false;  ///< That axis lists the rows of all images, and is no batch axis.
};

/// Rewrites these nodes of an inferred model with a symbolic batch for one image, together with what follows them.
/// Throws RequestError where an image's results would then differ from those that it gets in a batch.
std::vector<ImageOutput> isolate_image(Model& model, const std::vector<Node*>& nodes);

/// Makes the outputs of one image outputs for the batch again, once their shapes are static.
void join_outputs(Model& model, const std::vector<ImageOutput>& outputs);

/// `isolate_image` and `join_outputs` in one, for nodes whose shapes are fixed but for the batch. What follows them is
/// rewritten only as far as it treats the images apart. Returns false, and does nothing, unless the batch is symbolic
/// and one of them has it.
bool give_fixed_sizes(Model& model, std::vector<Node*> nodes);

/// Runs an edit that needs fixed sizes and replaces outputs. If the batch is symbolic, the edit sees a batch of 1, and
/// the nodes that it adds then apply to each image.
void edit_for_each_image(Model& model, const std::function<void()>& edit);
/// During such an edit: the image's place in the batch, as an int64 scalar. Null where the batch is not symbolic.
Value* current_image_number(const Graph& graph);

}  // namespace onnxcut::batch
