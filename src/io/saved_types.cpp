#include "io/saved_types.h"

#include "io/value_info_proto.h"

namespace onnxcut {
namespace {

Dim output_dim(const Dim& derived, const Dim* declared, bool disputed) {
  if (!disputed && derived.is_constant()) return derived;
  if (declared && !declared->is_constant() && io::is_writable(*declared)) return *declared;
  if (!disputed && io::is_writable(derived)) return derived;
  return declared && !disputed ? *declared : Dim(Symbol{});
}

}  // namespace

Type saved_type(const Value& value) {
  Type type = value.facts.type;
  if (!type.is_known()) return value.declared;
  if (value.facts.disputed) {
    type.shape.reset();
  } else if (!type.shape && value.producer_if(Op::Other) && value.declared.dtype == type.dtype) {
    type.shape = value.declared.shape;
  }
  return type;
}

Type saved_input_type(const Graph& graph, size_t index) {
  const Value& input = *graph.inputs()[index];
  if (!graph.owner()) return input.declared.is_known() ? input.declared : input.facts.type;
  // ONNX Runtime makes a Loop's counter and condition with the rank that the body declares.
  const bool is_loop_control = graph.owner()->op() == Op::Loop && index < 2;
  return is_loop_control && input.declared.is_known() && input.declared.shape ? input.declared : saved_type(input);
}

Type saved_output_type(const Graph& graph, size_t index) {
  const Value& value = *graph.outputs()[index];
  const Type& of_port = graph.ports()[index].declared;
  const Type& declared = of_port.is_known() ? of_port : value.declared;
  Type type = value.facts.type;
  if (!type.is_known() || (!type.other.empty() && !declared.other.empty())) return declared;
  if (!type.shape) {
    type.shape = declared.shape;
    return type;
  }
  const bool same_rank = declared.shape && declared.shape->size() == type.shape->size();
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    dim = output_dim(dim, same_rank ? &(*declared.shape)[axis] : nullptr, value.facts.disputed);
  }
  return type;
}

}  // namespace onnxcut
