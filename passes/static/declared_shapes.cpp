#include "static/declared_shapes.h"

#include <set>

#include "analysis/operators.h"
#include "analysis/walks.h"
#include "onnxcut/base/text.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut {

std::vector<std::string> trust_declared_shapes(Model& model) {
  std::set<std::string> types;
  for (const Node* node : model.graph().all_nodes()) {
    if (!is_opaque(*node) || model.function_of(*node)) continue;
    for (Value* result : results_of(*node)) {
      if (result->trust_declared_type || result->facts.type.is_static() || !result->declared.is_static()) continue;
      result->trust_declared_type = true;
      types.insert(printable(node->op_type()));
    }
  }
  if (types.empty()) return {};
  infer_shapes(model);
  return {cat("The shapes after ", join(types), " are those that the file declares.")};
}

}  // namespace onnxcut
