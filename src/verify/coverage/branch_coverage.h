#pragma once

#include "verify/inputs/inputs.h"
#include "verify/run/branches.h"

/// Which branches the runs have missed, and how to get there when no input does.
namespace onnxcut::verify {

/// The outermost branches that no run has entered. Dead branches are left out, and so are those whose condition is
/// constant for inputs of these shapes.
std::vector<Branch> missed_branches(const Model& model, const std::map<const Value*, Shape>& input_shapes,
                                    const BranchPaths& entered);

/// Copies of two models in which the same conditions are constants.
struct ForcedModels {
  Model reference, other;
  /// The models branch on the same tensors. Otherwise a rewrite may have relied on how conditions go together, and a
  /// difference between the copies proves nothing.
  bool have_same_conditions = false;
};

/// Makes both models enter this branch of the reference. Absent unless an If of each reads a condition of one name.
std::optional<ForcedModels> force_branch(const Model& reference, const Model& other, const Branch& branch);

}  // namespace onnxcut::verify
