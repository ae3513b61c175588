#pragma once

#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// Once padded, routing boxes to pyramid levels means that every level samples every box. This makes it one RoiAlign.
Rule merge_pyramid_levels();

}  // namespace onnxcut
