#include "emit_c/operators/operators.h"

#include <algorithm>

#include "analysis/walks.h"
#include "emit_c/code/syntax.h"
#include "infer/inference.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut::emit {

const OperatorGenerator* generator_of(const Node& node) {
  static const std::map<Op, OperatorGenerator> table = [] {
    std::map<Op, OperatorGenerator> all;
    for (const auto& family : {elementwise_generators(), movement_generators(), reduction_generators(),
                               row_generators(), sampling_generators(), selection_generators()}) {
      for (const OperatorGenerator& generator : family) {
        for (const Op op : generator.ops) all[op] = generator;
      }
    }
    return all;
  }();
  const auto found = table.find(node.op());
  return found == table.end() ? nullptr : &found->second;
}

std::string obstacle_in(const Node& node) {
  const OperatorGenerator* generator = generator_of(node);
  if (!generator) return "this operator has no form in C";
  for (const Values& values : {operands_of(node), results_of(node)}) {
    for (const Value* value : values) {
      if (!value->sizes()) return "a shape is not fixed";
      if (!has_c_type(value->dtype())) return cat("C has no arithmetic on ", value->dtype());
      if (count_of(value) > INT32_MAX) return "a tensor has 2^31 elements or more";
    }
  }
  return generator->obstacle(node);
}

Op dequantize_chip_output() {
  static const Op op = register_operator({.domain = "onnxcut",
                                          .type = "Dequantize",
                                          .traits = Trait::Deterministic | Trait::UnaryElementwise,
                                          .arity = {3},
                                          .infer = [](Inference& in) { in.result() = {DType::Float32, in.shape(0)}; }});
  return op;
}

Reads spread_over_result(const Node& node, size_t operand) {
  return {static_cast<double>(count_of(node.output())) /
          std::max(1.0, static_cast<double>(count_of(node.input(operand))))};
}

}  // namespace onnxcut::emit
