#pragma once

#include "static/padder.h"

namespace onnxcut {

/// Replaces the main graph's outputs by their padded forms, real rows first and then zeros, and adds their counts.
StaticReport wire_outputs(Padder& padder);

}  // namespace onnxcut
