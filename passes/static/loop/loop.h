#pragma once

#include "simplify/control_flow/subgraphs.h"
#include "static/lower/lower.h"

/// The two static forms of a Loop, and what they share.
namespace onnxcut {

inline constexpr int64_t most_unrolled_iterations = 2048, most_unrolled_nodes = 1 << 16;

/// All iterations at once, where none depends on another and none is skipped.
Lowered lower_independent_iterations(Padder& padder, const Node& node);
/// One iteration after the other, as many as there can be.
Lowered lower_unrolled_iterations(Padder& padder, const Node& node);

/// Whether only its trip count ends the loop.
bool runs_every_iteration(const Node& loop);
/// The iterations that the trip count allows.
Axis iterations_of(Padder& padder, const Node& loop);
/// `start`, then the rows of each of the `pieces`, which are [iterations, rows, ...].
Padded followed_by(Padder& padder, const Padded& start, const Padded& pieces);

}  // namespace onnxcut
