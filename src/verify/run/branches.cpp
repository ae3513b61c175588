#include "verify/run/branches.h"

#include <algorithm>
#include <utility>

#include "onnxcut/base/text.h"
#include "onnxcut/rewrite/builder.h"

namespace onnxcut::verify {
namespace {

void list_branches(const Model& model, const Graph& graph, std::optional<size_t> parent,
                   std::vector<Branch>& branches) {
  for (const Node* node : graph.nodes()) {
    if (!has_traceable_subgraphs(model, *node)) continue;
    for (Graph* subgraph : node->subgraphs()) {
      const char* part = node->op() != Op::If                         ? "body"
                         : subgraph == node->get_graph("then_branch") ? "then branch"
                                                                      : "else branch";
      const std::string label = cat("the ", part, " of ", describe(*node));
      branches.push_back({node, subgraph, parent, label, cat(parent ? branches[*parent].path : "", '/', label)});
      list_branches(model, *subgraph, branches.size() - 1, branches);
    }
  }
}

/// Each subgraph returns a vector of counters: a 1 for itself, followed by the counters of the branches inside it.
class CounterBuilder {
 public:
  explicit CounterBuilder(Model& model) : build_(model) {}

  void add_output() {
    Graph& graph = build_.model().graph();
    const Values counters = counters_in(graph);
    build_.build_in(graph);
    Value* all = build_.concat(counters, 0);
    graph.add_output(all, {"onnxcut::branches", all->facts.type});
  }

 private:
  static int64_t length_of(const Value* counters) { return counters->sizes()->front(); }

  Values counters_in(Graph& graph) {
    Values counters;
    for (Node* node : graph.nodes()) {
      if (has_traceable_subgraphs(build_.model(), *node))
        counters.push_back(node->op() == Op::If     ? count_branches(*node)
                           : node->op() == Op::Loop ? count_loop(*node)
                                                    : count_scan(*node));
    }
    return counters;
  }

  Value* own_counters(Graph& subgraph) {
    Values parts = counters_in(subgraph);
    build_.build_in(subgraph);
    parts.insert(parts.begin(), build_.filled(DType::Float32, {1}, 1));
    return build_.concat(parts, 0);
  }

  static void return_from(Graph& subgraph, Value* counters) {
    subgraph.add_output(counters, {{}, counters->facts.type});
  }

  Value* count_branches(Node& node) {
    Graph &first = *node.subgraphs().at(0), &second = *node.subgraphs().at(1);
    Value *of_first = own_counters(first), *of_second = own_counters(second);
    build_.build_in(first);
    return_from(first, build_.concat({of_first, build_.filled(DType::Float32, {length_of(of_second)}, 0)}, 0));
    build_.build_in(second);
    return_from(second, build_.concat({build_.filled(DType::Float32, {length_of(of_first)}, 0), of_second}, 0));
    Value* counters = node.add_output();
    counters->facts.type = first.ports().back().declared;
    return counters;
  }

  /// The counters are loop-carried. As a scan output they would grow with the number of iterations.
  Value* count_loop(Node& node) {
    Graph& body = *node.get_graph("body");
    const size_t carried = body.inputs().size() - 2;
    Value* counters = own_counters(body);
    const Type type = counters->facts.type;
    Value* sum = build_.op(Op::Add, {body.add_input({}, type), counters});
    const Values results = body.outputs();
    const std::vector<Port> ports = body.ports();
    body.clear_outputs();
    for (size_t i = 0; i < results.size(); ++i) {
      body.add_output(results[i], ports[i]);
      if (i == carried) return_from(body, sum);  // The condition comes first.
    }

    build_.build_in(node.graph());
    node.set_input(2 + carried, build_.filled(DType::Float32, {length_of(counters)}, 0));
    // The scan outputs move up by one.
    for (size_t i = node.add_output()->index(); i > carried; --i) {
      Value &from = *node.output(i - 1), &to = *node.output(i);
      to.name = std::exchange(from.name, {});
      to.facts = std::exchange(from.facts, {});
      to.declared = std::exchange(from.declared, {});
      from.replace_uses_with(&to);
    }
    node.output(carried)->facts.type = type;
    return node.output(carried);
  }

  Value* count_scan(Node& node) {
    Graph& body = *node.get_graph("body");
    Value* counters = own_counters(body);
    return_from(body, counters);
    for (const char* name : {"scan_output_axes", "scan_output_directions"}) {
      Ints entries = node.get_ints(name);
      entries.push_back(0);
      if (node.attribute(name)) node.set_attribute({name, entries});
    }
    Value* stacked = node.add_output();
    stacked->facts.type = {DType::Float32, Shape{Dim(Symbol{}), length_of(counters)}};
    build_.build_in(node.graph());
    return build_.reduce(Op::ReduceSum, stacked, {0}, false);
  }

  Builder build_;
};

}  // namespace

bool has_traceable_subgraphs(const Model& model, const Node& node) {
  if (node.op() == Op::If) return node.subgraphs().size() == 2;
  const Graph* body = node.is({Op::Loop, Op::Scan}) ? node.get_graph("body") : nullptr;
  if (!body) return false;
  if (node.op() == Op::Scan) return model.opset() >= 9;  // The Scan of opset 8 has a batch axis.
  return body->inputs().size() >= 2 && body->outputs().size() == node.outputs().size() + 1 &&
         node.outputs().size() + 2 >= body->inputs().size() && std::ranges::count(node.outputs(), nullptr) == 0;
}

std::vector<Branch> branches_of(const Model& model) {
  std::vector<Branch> branches;
  list_branches(model, model.graph(), std::nullopt, branches);
  return branches;
}

void add_branch_counters(Model& model) { CounterBuilder(model).add_output(); }

}  // namespace onnxcut::verify
