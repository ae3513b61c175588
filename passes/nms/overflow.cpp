#include "nms/overflow.h"

#include <algorithm>

#include "io/encoder.h"
#include "io/schema.h"

namespace onnxcut {

std::string free_port_name(const Graph& graph, const std::string& wanted) {
  const auto is_taken = [&graph](const std::string& name) {
    return std::ranges::count(graph.ports(), name, &Port::name) +
               std::ranges::count(graph.inputs(), name, &Value::name) >
           0;
  };
  std::string name = wanted;
  for (int suffix = 1; is_taken(name); ++suffix) name = cat(wanted, '_', suffix);
  return name;
}

std::string flag_overflow(Builder& build, Value* flag) {
  // The doc string is how we know the output again.
  const std::string doc_string = io::encode([](io::Encoder& out) {
    out.bytes(io::schema::value_info::doc_string, "True where a fixed capacity has changed the detections.");
  });
  Graph& graph = build.model().graph();
  flag = build.reshape(flag, {1});
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    Value* earlier = graph.outputs()[i];
    if (graph.ports()[i].extra != doc_string || earlier->facts.type != flag->facts.type) continue;
    graph.set_output(i, build.op(Op::Or, {earlier, flag}));
    return graph.ports()[i].name;
  }
  graph.add_output(flag, {free_port_name(graph, "overflow"), flag->facts.type, doc_string});
  return graph.ports().back().name;
}

}  // namespace onnxcut
