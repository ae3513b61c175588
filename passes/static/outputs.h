#pragma once

#include "static/padder.h"

namespace onnxcut {

/// Wires the main graph's outputs to their static forms, real rows first and then zeros, and adds their counts.
StaticReport wire_outputs(Padder& padder);

}  // namespace onnxcut
