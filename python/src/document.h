#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "onnxcut/ir/model.h"

namespace onnxcut::python {

namespace nb = nanobind;

/// A model that Python holds. It is touched only with the GIL: long work runs on a snapshot.
class Document {
 public:
  explicit Document(Model model, bool is_inferred = false) : model_(std::move(model)), is_inferred_(is_inferred) {}

  Model& model() { return model_; }
  /// Notes an edit, and the node that it added or changed.
  void edited(Node* node = nullptr);
  /// Brings the facts up to date.
  void infer();
  /// A copy that shares the weights. Throws InputError where the edits have left the model broken.
  Model snapshot();
  bool is_inferred() const { return is_inferred_; }

 private:
  Model model_;
  bool is_inferred_;
  std::vector<Node*> edited_nodes_;
};

struct ModelHandle {
  std::shared_ptr<Document> document;
};

/// Runs `work` without the GIL, and stops it where a signal handler raises, as that of Ctrl-C does.
void without_gil(const std::function<void()>& work);

}  // namespace onnxcut::python
