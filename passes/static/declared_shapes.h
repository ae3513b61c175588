#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Makes inference believe the fixed shapes that the file declares for the results of operators which we do not know,
/// as runtimes do. Returns a note for the summary, if there are any.
std::vector<std::string> believe_vendor_shapes(Model& model);

}  // namespace onnxcut
