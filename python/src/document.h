#pragma once

#include <functional>
#include <map>

#include "cut/output_types.h"
#include "gil.h"
#include "lazy_inference.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut::python {

/// A model that Python holds. It is touched only with the GIL: long work runs on a snapshot.
class Document {
 public:
  explicit Document(Model model, bool is_inferred = false) : model_(std::move(model)), inference_(is_inferred) {}

  Model& model() { return model_; }
  /// To be called before an edit that may change the type of a tensor.
  void will_rewire();
  /// Notes an edit, and the node that it added or changed.
  void edited(Node* node = nullptr);
  /// Notes that an input of the main graph is new, or declares another type.
  void retyped(Value& input);
  /// The existing handles to `old` refer to `with` from now on.
  void redirect_handles(const Value& old, Value& with);
  /// A handle records this when it is made, and follows only the later redirects.
  size_t redirect_count() const { return redirects_.size(); }
  Value* follow_redirects(Value* value, size_t since) const;

  /// An input that is left out while something reads it stays in the graph, unlisted, until that has gone.
  void set_inputs(Values inputs);
  Values listed_inputs(const Graph& graph) const;

  void infer() { inference_.update_all(model_); }
  /// Up to date.
  const Type& type_of(const Value& value);
  /// Valid until the next edit.
  const Selection& selection(Graph& graph);
  /// A copy that shares the weights. Throws InputError where the edits have left the model broken.
  Model snapshot();
  /// Hands an inferred snapshot to `writer`, without the GIL.
  void write(const std::function<void(const Model&)>& writer);

 private:
  std::optional<ShapeConflict> infer_and_find_failure();
  void check_edits();
  void drop_unlisted_inputs(Model& copy) const;

  Model model_;
  LazyInference inference_;
  std::map<const Graph*, Selection> selections_;
  std::vector<Node*> edited_nodes_;
  std::optional<TypesBeforeEdit> types_before_;
  std::unordered_set<const Node*> faulty_before_;  // these two are taken with types_before_
  bool could_run_before_ = false;
  std::unordered_multimap<const Value*, std::pair<size_t, Value*>> redirects_;  // with their sequence numbers
  std::unordered_set<const Value*> unlisted_inputs_;
};

struct ModelHandle {
  std::shared_ptr<Document> document;
};

/// Runs `load` without the GIL.
ModelHandle read_model(const std::function<Model()>& load);

}  // namespace onnxcut::python
