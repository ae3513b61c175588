#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// After padding, each level of a feature pyramid runs RoiAlign on every box. This rule merges them into one.
Rule merge_pyramid_levels();

}  // namespace onnxcut
