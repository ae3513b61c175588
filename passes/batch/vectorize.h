#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut::batch {

/// Writes the nodes between the batch operators for all images at once, and returns whether there were any. The model
/// must have no tail operator. Throws RequestError where a node has no rule, and the model is then in no useful state.
bool vectorize(Model& model);

/// Makes a static model of one image compute `size` images apart from each other, whatever it does with its batch
/// axis. An output without a leading axis of 1 gets a leading axis. Throws as `vectorize` does.
void vectorize_model(Model& model, const Values& inputs, const Dim& size);

}  // namespace onnxcut::batch
