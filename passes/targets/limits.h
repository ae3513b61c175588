#pragma once

#include <unordered_set>

#include "nms/boxes.h"
#include "onnxcut/base/text.h"
#include "onnxcut/passes/targets.h"

namespace onnxcut::targets {

/// One model on its way to one target.
class Context {
 public:
  Context(const Model& model, std::string_view target, TargetOptions options);

  const Model& model() const { return *model_; }
  const TargetOptions& options() const { return options_; }

  /// Whether the node belongs to a detector's own handling of boxes, and not to what its convolutions compute on.
  bool is_post_processing(const Node& node) const { return detects_ && !network_.contains(node.id()); }

  /// Notes in the node's name that it already allows for this target's ways, which its operands would not show.
  void mark(Node& node) const;
  bool is_marked(const Node& node) const;

 private:
  const Model* model_;
  std::string mark_;
  TargetOptions options_;
  bool detects_ = false;
  std::unordered_set<uint32_t> network_;
};

/// One line of the table of what a target does not accept. It drives both `inspect` and the lowering.
struct Limit {
  std::string name;           ///< That of its rule.
  std::vector<Op> operators;  ///< None means every operator.
  std::string reason;
  /// Null means every such node.
  std::function<bool(const Node& node, const Context& context)> applies;
  /// Null where nothing can be done. One for named operators is called only where the inputs have static shapes.
  std::function<Replacement(Node& node, Rewriter& build, const Context& context)> lower;
  /// Whether --static, which runs first, deals with it.
  bool goes_with_static = false;
  /// An opset that spells these operators with older ones.
  std::optional<int64_t> gone_in_opset;
};

using Limits = std::vector<Limit>;

Limits onnxruntime_limits();
Limits openvino_limits();
Limits tflite_limits();
Limits tensorrt_limits();
Limits npu_limits();

/// What every target but ONNX Runtime refuses, followed by a target's own.
Limits with_static_shapes(const Limits& own);
Limit custom_operators();

/// For a rewrite that needs nothing but the node.
inline auto by(Replacement (*lower)(Node&, Builder&)) {
  return [lower](Node& node, Rewriter& build, const Context& /*context*/) { return lower(node, build); };
}

inline bool is_unmarked(const Node& node, const Context& context) { return !context.is_marked(node); }

}  // namespace onnxcut::targets
