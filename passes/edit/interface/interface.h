#pragma once

#include "onnxcut/ir/model.h"

/// Changing how a model is called. Each takes an inferred model; infer it again afterwards.
namespace onnxcut {

/// Callers give or get this element type, and the model casts. These return the new input.
Value* set_input_type(Model& model, Value* input, DType dtype);
void set_output_type(Model& model, size_t output, DType dtype);

enum class Channels : uint8_t { First, Last };

/// Callers give or get images with the channels there, where now they are at the other end. Rank 3 has no batch axis.
Value* set_input_layout(Model& model, Value* input, Channels channels);
void set_output_layout(Model& model, size_t output, Channels channels);
/// Whether the convolutions next to an inferred tensor, or else its shape, show that it has its channels there.
bool evidently_has_layout(const Value& image, Channels channels);

/// x becomes (reordered(x) * scale - mean) / deviation. Each list has one number, or one for each of the model's
/// channels.
struct Preprocessing {
  std::vector<double> scale{1}, mean{0}, deviation{1};
  bool reverse_channels = false;
  std::optional<int64_t> axis;  ///< The input's channel axis; by default the one of the right size.
  bool fold = true;             ///< Into the first convolutions, as far as that gives the same results.
};

/// Throws InputError where the numbers make no sense for any input.
void check(const Preprocessing& how);

enum class Folded : uint8_t { Nothing, AllButMean, Everything };

/// Throws RequestError where the input has no such channels.
Folded preprocess(Model& model, Value* input, const Preprocessing& how);

/// Whether `preprocess` has changed the model, in this run or another. What its exporter says of pixels no longer
/// holds.
bool is_preprocessed(const Model& model);

struct BatchReport {
  size_t constants = 0;  ///< Operands that had the old batch size baked in.
};

/// Gives axis 0 of the inputs this size, and follows it through the graph to the constants that assume the old one.
/// Shapes alone cannot prove where the batch goes, so with `check` the result is run on two batches at once. Throws
/// RequestError where they do not come out as they do one at a time.
BatchReport set_batch(Model& model, const Values& inputs, const Dim& size, bool check = true);

}  // namespace onnxcut
