#pragma once

#include <unordered_map>

#include "cut/output_types.h"
#include "onnxcut/recipe/step.h"
#include "recipe/editor.h"

namespace onnxcut {

/// The checks after a step that rewires the graph at the user's word. They remove what nothing reads, forget declared
/// sizes that may no longer hold, and refuse cycles and nodes that break ONNX's specification.
///
/// The step announces each change before it makes it. Where no type changes, only those places are looked at.
class EditCheck {
 public:
  explicit EditCheck(StepContext& context) : model_(context.model()), editor_(context.editor()) {}

  /// Its inputs or its attributes.
  void will_change(Node& node);
  /// These are to read another value, or a constant that is changed in place.
  void will_rewire(const std::vector<Use>& uses);
  void will_change_anything();

  void finish();

 private:
  struct NodeState {
    std::string input_types, fault;
  };
  struct Change {
    Node* node;
    Values inputs;
    std::vector<Type> types;
  };
  struct OutputChange {
    size_t place;
    Value* value;
    Type type;
  };

  void remember(const Node& node);
  void remember_output(size_t place);
  void remember_the_rest();
  bool is_valid(const Node& node) const;
  bool keeps_types(const Change& change);
  bool finish_locally();
  void check_signatures() const;
  bool types_changed() const;

  Model& model_;
  Editor& editor_;
  uint32_t newest_value_ = editor_.is_local() ? editor_.newest_value() : UINT32_MAX;
  std::vector<Change> changes_;
  std::vector<OutputChange> output_changes_;

  // The model as it was.
  bool remembers_all_ = false, could_run_ = true;
  std::unordered_map<const Node*, NodeState> nodes_;
  std::unordered_map<std::string, std::string> outputs_;
  TypesBeforeEdit types_;
};

using StepFunction = decltype(Step::run);

/// For an edit that announces its changes.
StepFunction local_edit(std::function<void(const Arguments&, StepContext&, EditCheck&)> edit);
/// For one that may change anything.
StepFunction checked_edit(StepFunction edit);

/// For a step that changes the sizes of inputs. Afterwards it refuses sizes at which a node must fail, also where only
/// folding reveals that.
StepFunction checked_resize(StepFunction resize);

}  // namespace onnxcut
