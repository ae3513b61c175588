#pragma once

#include "onnxcut/rewrite/builder.h"

/// A symbolic batch. Passes that need fixed sizes work on one image: internal operators mark where the graph goes over
/// from the batch to one image and back, and `vectorize` then writes the nodes between them for all images at once.
/// Like tail operators, they are never saved.
namespace onnxcut::batch {

/// The inputs whose first size is a symbolic batch. None unless all other sizes of all inputs are fixed.
Values batched_inputs(const Model& model);

/// Throws RequestError, with a remedy that gives the batch a size.
[[noreturn]] void refuse_symbolic_batch(const Model& model, const std::string& reason);

struct Operators {
  Op one_image, image_number, all_images;
};
/// Registers them on first use.
const Operators& operators();
bool is_batch_operator(Op op);
/// Whether a part of the model is written for one image.
bool has_batch_operators(const Model& model);

/// [1, ...]: one image of a tensor [batch, ...].
Value* one_image(Builder& build, Value* images);

// These read the batch size from axis 0 of `reference`.

/// The current image's place in the batch, as an int64 scalar.
Value* image_number(Builder& build, Value* reference);
/// Each image's `x`, concatenated along an axis. With each image's `count` of real rows on that axis, the real rows of
/// all images come first.
Value* all_images(Builder& build, Value* x, Value* reference, int64_t axis = 0, Value* count = nullptr);

/// Makes an output of one image an output for the batch, which takes the place of a leading axis of size 1 or else
/// becomes a new leading axis.
void stack_output(Builder& build, size_t index, Value* reference);
/// Wires an output to a value of another shape.
void set_output(Graph& graph, size_t index, Value* value);

}  // namespace onnxcut::batch
