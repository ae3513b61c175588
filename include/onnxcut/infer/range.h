#pragma once

#include <limits>

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// Every element that is not NaN lies between these, on every run.
struct ValueRange {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

/// Looks back through a bounded number of the inferred value's producers.
ValueRange range_of(const Value* value);

}  // namespace onnxcut
