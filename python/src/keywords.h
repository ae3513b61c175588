#pragma once

#include "job/syntax.h"

namespace onnxcut::python {

/// Spells advice as the functions and keyword arguments of _commands.py.
const Syntax& keyword_syntax();

}  // namespace onnxcut::python
