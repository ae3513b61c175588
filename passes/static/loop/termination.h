#pragma once

#include "simplify/control_flow/subgraphs.h"

namespace onnxcut {

/// A bound on the iterations of an inferred Loop that follows from how it uses up a state, or else `unbounded`. A bound
/// by a counter, or by a list that shrinks, shows while unrolling instead.
int64_t iterations_until_it_stops(const Iteration& loop);

}  // namespace onnxcut
