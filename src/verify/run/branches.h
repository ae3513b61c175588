#pragma once

#include <set>

#include "onnxcut/ir/model.h"

/// The subgraphs that a run may or may not enter, and how to see which it did.
namespace onnxcut::verify {

/// A branch of an If, or the body of a Loop or Scan.
struct Branch {
  const Node* owner;
  Graph* graph;
  std::optional<size_t> parent;  ///< The index of the branch that holds `owner`.
  std::string label;             ///< Such as "the else branch of If node 'a'".
  std::string path;              ///< The labels from the outermost branch on. A clone of the model has the same paths.
};
using BranchPaths = std::set<std::string>;

/// Whether `branches_of` looks into the node's subgraphs.
bool has_traceable_subgraphs(const Model& model, const Node& node);

/// Depth first, each before those inside it.
std::vector<Branch> branches_of(const Model& model);

/// Adds a last output to an inferred model: for each of its branches, how often the run entered it.
void add_branch_counters(Model& model);

}  // namespace onnxcut::verify
