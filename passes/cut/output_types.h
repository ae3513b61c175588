#pragma once

#include <algorithm>
#include <unordered_map>

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Where inference cannot tell a type, the file's declaration stands in. That holds only for what the tensor was
/// computed from when the file was written, which this class remembers across an edit.
class TypesBeforeEdit {
 public:
  // Each takes note of something in an inferred model. The first note counts.
  void remember(const Node& node);
  void remember_output(const Graph& graph, size_t place);
  /// A value that is newer than all of these is the edit's.
  void remember(const Value& value) { newest_id_ = std::max(newest_id_, value.id()); }

  /// Forgets each declared type that the edit has outdated, and gives such outputs their new ones. The model must be
  /// inferred again first, and stays so. Throws RequestError where an output's type is no longer known.
  void drop_stale_declarations(Model& model) const;

 private:
  struct Operand {
    const Value* value = nullptr;
    Type type;
  };
  struct Output {
    Operand operand;
    Type declared;
  };
  class Pass;

  std::unordered_map<const Node*, std::vector<Operand>> inputs_;
  std::unordered_map<const Graph*, std::unordered_map<std::string, Output>> outputs_;
  uint32_t newest_id_ = 0;
};

}  // namespace onnxcut
