#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/name_index.h"
#include "onnxcut/ir/model.h"

/// Putting the nodes of one model into another. Infer the host again afterwards.
namespace onnxcut {

/// Copies a guest's nodes into a host, as often as wanted. The guest may be a fragment, whose ends have no types.
class Graft {
 public:
  /// Raises whichever of the two has the older opset, and gives the host the guest's domains and functions. That may
  /// replace nodes of the host, so select tensors afterwards. Throws RequestError where the opsets cannot be
  /// reconciled. An index of the host's names spares collecting them, but does not survive a change of its opset.
  Graft(Model& host, Model guest, std::string prefix = {}, NameIndex* index = nullptr);

  const Graph& guest() const { return guest_.graph(); }
  /// The guest's inputs that have no default.
  Values parameters() const;

  /// Returns what stands for the guest's outputs. `arguments` are for its parameters; throws RequestError where one is
  /// not of the declared type. `attributes` are for its references, such as `axis = @a`.
  Values copy(Graph& target, const Values& arguments, const Attributes& attributes = {});

  /// Makes `consumers` read `fresh` in place of `old`. Where it is a copied tensor, it takes over the name too.
  void redirect(Value* old, Value* fresh, const std::vector<Use>& consumers);

  /// `wanted` with the prefix, and with a number where the host has that name already.
  std::string claim_name(const std::string& wanted);
  void release_name(const std::string& name) { names_.erase(name); }

 private:
  void import_functions();

  Model& host_;
  Model guest_;
  std::string prefix_;
  NameIndex* index_;
  std::unordered_set<std::string> names_;    // those that are taken, besides the index's
  std::unordered_set<const Value*> copies_;  // those that still bear the guest's names
  std::unordered_map<std::string, size_t> suffixes_;
};

struct MergeLinks {
  std::vector<std::pair<std::string, Value*>> inputs;   ///< An input of the guest, and the host's tensor that feeds it.
  std::vector<std::pair<std::string, Value*>> outputs;  ///< An output of the guest, and the host's input that it feeds.
  bool keep_outputs = false;                            ///< Outputs that now feed something stay outputs.
};

/// Joins the guest to the host. What is not linked joins the host's inputs and outputs. Returns those of them that had
/// to be renamed, with their new names.
std::vector<std::pair<std::string, std::string>> merge(Model& host, Graft& graft, const MergeLinks& links);

}  // namespace onnxcut
