#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Makes inference trust the fixed shapes that the file declares for the results of operators which we do not know,
/// as runtimes do. Returns a note for the summary, if there are any.
std::vector<std::string> trust_declared_shapes(Model& model);

}  // namespace onnxcut
