#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>

#include "gil.h"
#include "lazy_inference.h"
#include "onnxcut/recipe/select.h"

namespace onnxcut::python {

/// A model that Python holds. It is touched only with the GIL: long work runs on a snapshot.
class Document {
 public:
  /// `mapped_files` are those that its weights lie in.
  Document(Model model, const std::vector<std::string>& mapped_files);
  /// With the same files as `original`.
  Document(Model model, const Document& original, bool is_inferred);

  Model& model() { return model_; }
  /// Throws InputError where a file of its weights has been written to: reading them could end the process.
  void check_files() const;
  /// Notes an edit, and the node that it added or changed.
  void edited(Node* node = nullptr);
  /// Up to date.
  const Type& type_of(const Value& value);
  /// Valid until the next edit.
  const Selection& selection(Graph& graph);
  /// A copy that shares the weights. Throws InputError where the edits have left the model broken.
  Model snapshot();
  /// Hands an inferred snapshot to `writer`, without the GIL.
  void write(const std::function<void(const Model&)>& writer);

 private:
  void check_edits();

  Model model_;
  std::vector<std::pair<std::string, struct stat>> files_;
  LazyInference inference_;
  std::map<const Graph*, Selection> selections_;
  std::vector<Node*> edited_nodes_;
};

struct ModelHandle {
  std::shared_ptr<Document> document;
};

/// Runs `load` without the GIL. Where it `is_copy`, the model's own file holds none of its weights.
ModelHandle read_model(const std::function<Model()>& load, bool is_copy = false);

}  // namespace onnxcut::python
