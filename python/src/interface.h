#pragma once

#include "onnxcut/ir/model.h"

/// Brings the inputs and outputs of an edited model up to date.
namespace onnxcut::python {

/// Saving keeps an output's declared size where it says more than the derived one. After an edit it may be untrue: a
/// number where the size now varies, or the name of another input axis. The model must be inferred.
void correct_declared_outputs(Model& model);

/// Throws RequestError for an output whose type is neither derived nor declared. The graph must be inferred.
void check_output_types(const Graph& graph);

/// Gives inputs and outputs without a name the one that saving would, since a model is run and compared by name.
void name_interface(Graph& graph);

}  // namespace onnxcut::python
