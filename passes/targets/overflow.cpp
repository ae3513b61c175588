#include "targets/overflow.h"

#include <algorithm>

#include "onnxcut/base/text.h"

namespace onnxcut {

std::string flag_overflow(Builder& build, Value* flag) {
  Graph& graph = build.model().graph();
  flag = build.reshape(flag, {1});
  for (int suffix = 0;; ++suffix) {
    std::string name = suffix == 0 ? "overflow" : cat("overflow_", suffix);
    const auto port = std::ranges::find(graph.ports(), name, &Port::name);
    if (port == graph.ports().end()) {
      if (std::ranges::count(graph.inputs(), name, &Value::name) > 0) continue;
      graph.add_output(flag, {name, flag->facts.type, {}});
      return name;
    }
    const size_t index = port - graph.ports().begin();
    if (Value* earlier = graph.outputs()[index]; earlier->facts.type == flag->facts.type) {
      graph.set_output(index, build.op(Op::Or, {earlier, flag}));
      return name;
    }
  }
}

}  // namespace onnxcut
