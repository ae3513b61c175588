#pragma once

#include "onnxcut/ir/model.h"

/// The IR version says which fields and element types a file may use. Runtimes refuse one that is newer than they are.
namespace onnxcut {

inline constexpr int64_t newest_ir_version = 14;

/// That of the release that brought this opset of the default domain, but at least 4, which lets constants stay out of
/// the inputs.
int64_t ir_version_of_opset(int64_t opset);

/// Lowers it to that of the model's opsets, or as near as the model allows. The model must be inferred.
void lower_ir_version(Model& model);

/// Throws RequestError, naming the feature, where the inferred model needs a newer one.
void set_ir_version(Model& model, int64_t version);

}  // namespace onnxcut
