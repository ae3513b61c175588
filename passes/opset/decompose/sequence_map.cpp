#include "ir/clone.h"
#include "opset/decompose/decompose.h"
#include "opset/expand.h"

namespace onnxcut::decompose {

Values sequence_map(const Node& node, Builder& build) {
  const Graph* mapping = node.get_graph("body");
  if (!mapping || mapping->inputs().size() != node.inputs().size() ||
      mapping->outputs().size() != node.outputs().size())
    throw Refusal("its body does not fit its inputs and outputs");
  Values operands = {build.op(Op::SequenceLength, {node.input(0)}), build.scalar(DType::Bool, 1)};
  for (const Value* result : mapping->outputs()) {
    if (result->dtype() == DType::Undefined) throw Refusal("the types of its results must be known");
    operands.push_back(build.op(Op::SequenceEmpty, {}, {{"dtype", static_cast<int64_t>(result->dtype())}}));
  }
  for (const Value* input : node.inputs()) {
    if (!input || !input->facts.type.is_known()) throw Refusal("the types of its inputs must be known");
  }

  Graph& body = build.graph().new_subgraph();
  body.name = "map";
  Value* index = body.add_input({}, {DType::Int64, Shape{}});
  body.add_output(body.add_input({}, {DType::Bool, Shape{}}));
  Cloner cloner;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* input = node.input(i);
    const bool is_sequence = !input->facts.type.other.empty();
    cloner.bind(mapping->inputs()[i], is_sequence ? body.add_node(Op::SequenceAt, {input, index}).output() : input);
  }
  const Values items = cloner.clone_body(*mapping, body);
  for (size_t i = 0; i < items.size(); ++i) {
    Value* earlier = body.add_input({}, operands[i + 2]->facts.type);
    body.add_output(body.add_node(Op::SequenceInsert, {earlier, items[i]}).output());
  }
  return build.node(Op::Loop, operands, {{"body", &body}}, items.size()).outputs();
}

}  // namespace onnxcut::decompose
