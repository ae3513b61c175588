#pragma once

#include "onnxcut/eval/session.h"

/// Holding a model against what ONNX Runtime makes of it. Each complaint is empty where there is nothing to say.
namespace onnxcut::test {

using Tensors = std::vector<Tensor>;

/// Whether $ONNXCUT_THOROUGH asks for the long run.
bool is_thorough();

/// Nothing where ONNX Runtime cannot load or run the model.
std::optional<Tensors> try_run(const Model& model, const Feeds& feeds);

/// A tolerance is both relative and absolute. With none, the bits must agree, but for which NaN it is.
std::string tensor_complaint(const Tensor& expected, const Tensor& actual, std::optional<double> tolerance);
/// Likewise, with at least 1e-2 as the tolerance of 16-bit floats.
std::string results_complaint(const Tensors& expected, const Tensors& actual, std::optional<double> tolerance);

/// Runs the model with every tensor of its main graph as an output, and compares each with what we infer of it: its
/// type, its sizes with their symbols and bounds, its elements and their range.
std::string inference_complaint(const Model& model, const Feeds& feeds);

/// The nodes, one on a line.
std::string listing(const Graph& graph);

}  // namespace onnxcut::test
