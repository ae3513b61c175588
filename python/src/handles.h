#pragma once

#include "document.h"
#include "onnxcut/base/error.h"

namespace onnxcut::python {

class RemovedError : public Error {
 public:
  using Error::Error;
};

inline void expect_alive(const Node& node) {
  if (node.is_removed()) throw RemovedError(describe(node), " has been removed");
}

inline void expect_alive(const Value& value) {
  if (value.is_removed()) throw RemovedError("tensor ", quote(value.name), " has been removed");
}

inline void expect_alive(const Graph& graph) {
  if (graph.owner()) expect_alive(*graph.owner());
}

/// A part of a model, which keeps the model alive. Removed parts keep their addresses, so it can always ask.
template <class Part>
class Handle {
 public:
  Handle(std::shared_ptr<Document> document, Part* part)
      : document_(std::move(document)), part_(part), earlier_redirects_(document_->redirect_count()) {}

  Document& document() const { return *document_; }
  /// Throws RemovedError.
  Part& get() const {
    expect_alive(*address());
    return *address();
  }
  /// Even if it has been removed.
  Part* address() const {
    if constexpr (std::is_same_v<Part, Value>) return document_->follow_redirects(part_, earlier_redirects_);
    return part_;
  }

  /// Handles to other parts of the same model.
  template <class Other>
  Handle<Other> to(Other* other) const {
    return {document_, other};
  }
  template <class Other>
  std::optional<Handle<Other>> to_optional(Other* other) const {
    return other ? std::optional(to(other)) : std::nullopt;
  }
  template <class Other>
  std::vector<Handle<Other>> to_each(const std::vector<Other*>& others) const {
    std::vector<Handle<Other>> handles;
    handles.reserve(others.size());
    for (Other* other : others) handles.push_back(to(other));
    return handles;
  }

 private:
  std::shared_ptr<Document> document_;
  Part* part_;
  size_t earlier_redirects_;
};

using GraphHandle = Handle<Graph>;
using NodeHandle = Handle<Node>;
using ValueHandle = Handle<Value>;

}  // namespace onnxcut::python
