#pragma once

#include "ir/builtin_operators.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/infer/inference.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {

// Each family of operators attaches its functions to their rows in the registry.
void attach_arithmetic_inference();
void attach_movement_inference();
void attach_sizing_inference();
void attach_layer_inference();
void attach_control_flow_inference();
void attach_extension_inference();
void attach_plugin_inference();
void attach_transformer_inference();
void attach_ml_inference();

/// For a node whose row has no function: a call of a local function, or an operator that libonnx may know.
void infer_by_default(Inference& in);
/// The first output has the type and shape of the first input.
void infer_like_first_input(Inference& in);
Shape einsum_shape(Inference& in);
/// Asks libonnx.
void infer_with_libonnx(Inference& in);

/// The contents of the first output, whose shape has been derived.
std::optional<Elements> infer_elements(const Inference& in);

/// Those that are known of a small integer tensor, which is often put together from known and unknown parts.
std::vector<std::optional<Dim>> partial_elements(const Value& value);
/// Forgets what was derived inside the graph, and derives it from the facts of its inputs.
std::optional<ShapeConflict> infer_graph(const Model& model, Graph& graph);

}  // namespace onnxcut
