#pragma once

#include "emit_c/code/statements.h"

namespace onnxcut::emit {

/// The functions that generated code may call. A file holds only those that it does call.
Statements library();

}  // namespace onnxcut::emit
