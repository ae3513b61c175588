#pragma once

#include "analysis/regions.h"

/// Where the channels of a detector's packed head come from.
namespace onnxcut::nms {

/// The tensor in which one channel along `axis` of `tensor` is computed. It looks back through data movement, casts and
/// quantization. Where levels of a pyramid are joined, the first level stands for all.
Value* source_of_channel(Value* tensor, int64_t axis, int64_t channel);

/// Whether a Sigmoid or a Softmax makes the value, quantized or not.
bool is_probability(const Value* value);

/// Whether a sine takes part in decoding `boxes`, as where they are oriented.
bool rotates_boxes(const Regions& regions, Value* boxes);

/// Whether the place of each cell, or its anchor, takes part in computing `boxes`, so that they are decoded.
bool adds_grid(const Regions& regions, Value* boxes);

/// A step in the decoding of a head. Constant factors and biases are not among them.
enum class Term : uint8_t {
  Grid,  ///< Adds the place of each cell, or subtracts from it.
  Sigmoid,
  Exp,
  Square,
  // These end a formula.
  Sum,         ///< Of two computed tensors.
  Difference,  ///< Likewise.
  Layer,
  Other,
};

/// How a channel is computed: (x * 2 + grid) * stride of x = Sigmoid(Conv) is Grid, Sigmoid, Layer.
struct Formula {
  std::vector<Term> terms;  ///< From the outside in.
  Value* origin = nullptr;  ///< The result of the last term.

  bool starts_with(std::initializer_list<Term> first) const;
};
Formula formula_of_channel(const Regions& regions, Value* tensor, int64_t axis, int64_t channel);

}  // namespace onnxcut::nms
