#include <algorithm>

#include "targets/limits.h"

namespace onnxcut::targets {

Context::Context(const Model& model, std::string_view target, TargetOptions options)
    : model_(&model), mark_(cat("onnxcut_", target, '_')), options_(options) {
  std::vector<Node*> nodes = model.graph().nodes();
  std::ranges::reverse(nodes);
  for (const Node* node : nodes) {
    detects_ |= node->is({Op::NonMaxSuppression, Op::RoiAlign});
    if (node->is({Op::Conv, Op::ConvTranspose, Op::Gemm})) network_.insert(node->id());
    if (node->op() == Op::RoiAlign || !network_.contains(node->id())) continue;
    for (const Value* input : node->inputs()) {
      if (input && input->producer()) network_.insert(input->producer()->id());
    }
  }
}

void Context::mark(Node& node) const { node.name = cat(mark_, node.op_type(), '_', node.id()); }

bool Context::is_marked(const Node& node) const { return node.name.starts_with(mark_); }

}  // namespace onnxcut::targets
