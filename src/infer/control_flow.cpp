// Inference through subgraphs and local functions.
#include <algorithm>

#include "infer/declared_operators.h"
#include "infer/inference.h"
#include "io/visible_type.h"
#include "ir/clone.h"

namespace onnxcut {
namespace {

// Each level of loops multiplies the time to find the shapes that their state keeps.
constexpr int deepest_followed_loop = 4;
// Functions that call each other twice would take exponential time.
constexpr int most_nested_calls = 4096;

Graph& subgraph(const Inference& in, std::string_view name, size_t inputs, size_t outputs) {
  Graph* graph = in.node.get_graph(name);
  in.require(graph && graph->inputs().size() == inputs && graph->outputs().size() == outputs, "its ", name,
             " is missing, or has the wrong number of inputs or outputs");
  return *graph;
}

// The facts that hold for a value that is either `a` or `b`.
Facts join_facts(Inference& in, const Facts& a, const Facts& b) {
  Facts result{{a.type.is_known() ? a.type.dtype : b.type.dtype, {}, a.type.other}};
  result.onnx_inference_differs = a.onnx_inference_differs || b.onnx_inference_differs;
  if (!a.type.shape || !b.type.shape || a.type.shape->size() != b.type.shape->size()) return result;
  Shape& shape = result.type.shape.emplace(*a.type.shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& other = (*b.type.shape)[axis];
    if (shape[axis] != other)
      shape[axis] = in.unknown({0, std::max(shape[axis].bounds().high, other.bounds().high)}, 0);
  }
  if (a.elements == b.elements && shape == a.type.shape) result.elements = a.elements;
  return result;
}

void branch(Inference& in) {
  const size_t count = in.node.outputs().size();
  Graph& then_branch = subgraph(in, "then_branch", 0, count);
  Graph& else_branch = subgraph(in, "else_branch", 0, count);
  infer_graph(in.model, then_branch);
  infer_graph(in.model, else_branch);
  const Ints condition = known_ints(&in.input(0)).value_or(Ints{});
  for (size_t i = 0; i < count; ++i) {
    in.results[i] = condition.size() == 1
                        ? (condition[0] != 0 ? then_branch : else_branch).outputs()[i]->facts
                        : join_facts(in, then_branch.outputs()[i]->facts, else_branch.outputs()[i]->facts);
  }
}

int loop_depth(const Graph& graph) {
  return graph.owner() ? loop_depth(*graph.parent()) + (graph.owner()->op() == Op::If ? 0 : 1) : 0;
}

// Assumes that the state keeps its shapes, and withdraws the assumption for each size that one iteration disproves.
void infer_state_to_fixed_point(Inference& in, Graph& body, std::span<Value* const> before,
                                std::span<Value* const> after) {
  for (bool has_converged = false; !has_converged;) {
    infer_graph(in.model, body);
    has_converged = true;
    std::vector<std::optional<Shape>> shapes;
    for (size_t i = 0; i < before.size(); ++i) {
      std::optional<Shape>& shape = shapes.emplace_back(before[i]->facts.type.shape);
      if (before[i]->rank() != after[i]->rank()) shape.reset();
      for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
        Dim& size = (*shape)[axis];
        if (size != (*after[i]->shape())[axis] && !in.has_minted(size)) size = in.unknown({}, 0);
      }
      has_converged = has_converged && shape == before[i]->facts.type.shape;
    }
    for (size_t i = 0; i < before.size(); ++i) before[i]->facts.type.shape = shapes[i];
  }
}

// A size that may change between iterations means nothing outside the loop.
Type seen_from_outside(Inference& in, const Graph& body, Type type) {
  const auto is_inner = [&](const Dim& dim) {
    const Symbol& symbol = *dim.symbol();
    const Value* source = in.model.value(symbol.source);
    return symbol.origin != Origin::Input && (in.has_minted(dim) || !source || body.encloses(source->graph()));
  };
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    Dim& size = (*type.shape)[axis];
    if (std::ranges::any_of(size.symbols(), is_inner)) size = in.unknown({0, size.bounds().high}, 0);
  }
  return type;
}

// `first_input` and `first_output` say where the state lies among the body's inputs and outputs.
void carry_state(Inference& in, Graph& body, size_t first_input, size_t first_output, size_t count) {
  const auto before = std::span(body.inputs()).subspan(first_input, count);
  for (size_t i = 0; i < count; ++i) {
    const Facts& initial = in.input(first_input + i).facts;
    before[i]->facts = {
        initial.type.is_known() ? initial.type : Type{before[i]->declared.dtype}, {}, initial.onnx_inference_differs};
    if (!before[i]->declared.other.empty()) before[i]->facts.type = before[i]->declared;
    if (loop_depth(body) > deepest_followed_loop) before[i]->facts.type.shape.reset();
  }
  infer_state_to_fixed_point(in, body, before, std::span(body.outputs()).subspan(first_output, count));
  for (size_t i = 0; i < count; ++i) {
    if (before[i]->facts.type.other.empty()) in.result(i) = seen_from_outside(in, body, before[i]->facts.type);
  }
}

// Widens the shape of a scan output's row for a loop that may never iterate. ONNX Runtime then takes the sizes that
// ONNX's inference sees, and 0 for the others.
void allow_for_no_rows(Inference& in, const Port& port, std::optional<Shape>& row) {
  const std::optional<Shape> visible = io::visible_type(port).value_or(Type{.shape = row}).shape;
  if (!row || !visible || visible->size() != row->size()) return row.reset();
  for (size_t axis = 0; axis < row->size(); ++axis) {
    Dim& size = (*row)[axis];
    if (!size.is_constant() || size != (*visible)[axis]) size = in.unknown({0, size.bounds().high}, 0);
  }
}

// `row` is the body's output that is stacked into the node's `output`.
void stack_rows(Inference& in, const Graph& body, size_t output, size_t row, int64_t axis, const Dim& iterations) {
  Type type = seen_from_outside(in, body, body.outputs()[row]->facts.type);
  if (!provably_lt(0, iterations)) allow_for_no_rows(in, body.ports()[row], type.shape);
  const auto place = type.shape ? normalize_axis(axis, std::ssize(*type.shape) + 1) : std::nullopt;
  in.result(output).dtype = type.dtype;
  if (!place || !type.shape) return;
  type.shape->insert(type.shape->begin() + *place, iterations);
  in.result(output) = type;
}

Dim loop_iterations(Inference& in, const Graph& body) {
  const Elements limit = in.node.input(0) ? in.elements(0).value_or(Elements{}) : Elements{};
  if (limit.size() != 1) return in.counted({});
  const Value* condition = body.outputs()[0];
  while (condition->producer_if(Op::Identity) && condition->producer()->input(0))
    condition = condition->producer()->input(0);
  const bool starts = !in.node.input(1) || known_ints(in.node.input(1)) == Ints{1};
  const bool continues = condition == body.inputs()[1] || known_ints(condition) == Ints{1};
  return starts && continues ? max(limit[0], 0) : in.counted({0, std::max<int64_t>(limit[0].bounds().high, 0)});
}

void loop(Inference& in) {
  const size_t states = std::max<size_t>(in.node.inputs().size(), 2) - 2;
  const size_t outputs = in.node.outputs().size();
  in.require(outputs >= states, "it has fewer outputs than state");
  Graph& body = subgraph(in, "body", states + 2, outputs + 1);
  for (size_t i = 0; i < 2; ++i) {
    // ONNX Runtime gives the counter and the condition the rank that the body declares.
    Value* input = body.inputs()[i];
    const bool is_list = input->declared.shape && !input->declared.shape->empty();
    input->facts = {{i == 0 ? DType::Int64 : DType::Bool, is_list ? Shape{1} : Shape{}}};
  }
  carry_state(in, body, 2, 1, states);
  const Dim iterations = loop_iterations(in, body);
  for (size_t i = states; i < outputs; ++i) stack_rows(in, body, i, i + 1, 0, iterations);
}

void scan(Inference& in) {
  if (in.model.opset() <= 8) return infer_by_default(in);  // There it has a batch axis.
  const int64_t scanned = in.node.get_int("num_scan_inputs");
  const int64_t states = std::ssize(in.node.inputs()) - scanned;
  const int64_t outputs = std::ssize(in.node.outputs());
  in.require(scanned > 0 && states >= 0 && outputs >= states, "its num_scan_inputs does not fit");
  Graph& body = subgraph(in, "body", in.node.inputs().size(), outputs);
  const Ints input_axes = in.node.get_ints("scan_input_axes", Ints(scanned, 0));
  const Ints output_axes = in.node.get_ints("scan_output_axes", Ints(outputs - states, 0));
  in.require(std::ssize(input_axes) == scanned && std::ssize(output_axes) == outputs - states, "its axes do not fit");
  std::optional<Dim> iterations;
  for (int64_t i = 0; i < scanned; ++i) {
    const Value& whole = in.input(states + i);
    Facts& row = body.inputs()[states + i]->facts = {{whole.dtype()}, {}, whole.facts.onnx_inference_differs};
    const auto axis = normalize_axis(input_axes[i], whole.rank().value_or(0));
    if (!axis) continue;
    Shape& shape = row.type.shape.emplace(*whole.shape());
    iterations = shape[*axis];
    shape.erase(shape.begin() + *axis);
  }
  carry_state(in, body, 0, 0, states);
  for (int64_t i = states; i < outputs; ++i) {
    stack_rows(in, body, i, i, output_axes[i - states], iterations ? *iterations : in.unknown());
  }
}

// Infers a copy of the body, in a model of its own that is then thrown away.
void call(Inference& in, const Function& function) {
  thread_local int depth = 0;
  thread_local int calls = 0;
  if (depth == 0) calls = 0;
  if (++calls > most_nested_calls || depth > 64) return;
  Model scratch;
  Values arguments;
  for (const Value* given : in.node.inputs()) {
    Value* copy = arguments.emplace_back(given ? scratch.graph().add_input({}, {}) : nullptr);
    if (given && given->constant()) arguments.back() = scratch.graph().add_initializer(*given->constant());
    if (given) copy->facts = given->facts;
  }
  Graph& body = scratch.new_graph();
  const Values results = instantiate(function, in.node, arguments, body);
  ++depth;
  for (Node* node : body.nodes()) infer_node(in.model, *node);
  --depth;
  for (size_t i = 0; i < std::min(results.size(), in.results.size()); ++i) {
    if (!results[i]) continue;
    in.results[i] = results[i]->facts;
    for (size_t axis = 0; results[i]->shape() && axis < results[i]->shape()->size(); ++axis) {
      Dim& size = (*in.result(i).shape)[axis];
      const auto is_given = [&size](const Value* input) {
        return input && input->shape() && std::ranges::count(*input->shape(), size) > 0;
      };
      const bool is_own = size.depends_on(Origin::Data) || size.depends_on(Origin::Unknown);
      if (!is_own || std::ranges::any_of(in.node.inputs(), is_given)) continue;
      size = size.depends_on(Origin::Data) ? in.counted({0, size.bounds().high}) : in.unknown({0, size.bounds().high});
    }
    if (in.results[i].elements && !constants(*in.results[i].elements)) in.results[i].elements.reset();
  }
}

}  // namespace

void attach_control_flow_inference() {
  attach_inference({Op::If}, branch);
  attach_inference({Op::Loop}, loop);
  attach_inference({Op::Scan}, scan);
}

void infer_by_default(Inference& in) {
  if (const Function* function = in.model.function_of(in.node)) return call(in, *function);
  if (const std::string* signature = declared_signature(in.model, in.node)) return infer_from_signature(in, *signature);
  // Before opset 17 it is ONNX Runtime's own, whose result has the scale's type.
  if (in.node.op() == Op::Other && in.node.operator_id() == OperatorId{"", "LayerNormalization", ""}) {
    in.result() = {in.input(1).dtype(), in.shape(0)};
    return;
  }
  const std::vector<Graph*> subgraphs = in.node.subgraphs();
  if (subgraphs.empty()) return infer_with_libonnx(in);
  for (Graph* graph : subgraphs) {
    for (Value* input : graph->inputs()) input->facts = {{input->declared.dtype, {}, input->declared.other}};
    infer_graph(in.model, *graph);
  }
}

}  // namespace onnxcut
