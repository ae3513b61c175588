// Libonnx's own walk over a model stops at the first error without naming the node, and copies all outer types for each
// subgraph, which is quadratic. So this walks the graph itself, and calls the inference function of each operator.
#include "io/onnx_inference.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <list>
#include <memory>

#include "base/stoppable.h"
#include "io/inference_context.h"
#include "io/saved_types.h"
#include "io/value_info_proto.h"
#include "io/visible_type.h"
#include "ir/clone.h"
#include "ir/opset_imports.h"

namespace onnxcut::io {
namespace {

using onnx::TypeProto;
using TypeProtos = std::vector<TypeProto>;

constexpr int most_elements = 64;
/// Functions that call each other twice grow exponentially, and those that call themselves never end.
constexpr int most_calls = 10'000, deepest_call = 64;

/// Names of dimensions are left out, since no inference function fails on them.
TypeProto to_proto(const Type& type) {
  TypeProto proto;
  if (!type.other.empty() && proto.ParseFromString(type.other)) return proto;
  if (type.dtype == DType::Undefined) return {};
  proto.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(type.dtype));
  if (!type.shape) return proto;
  auto* shape = proto.mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *type.shape) {
    auto* written = shape->add_dim();
    if (const auto size = dim.constant()) written->set_dim_value(*size);
  }
  return proto;
}

Type tensor_type_of(const TypeProto& proto) {
  Type type{static_cast<DType>(proto.tensor_type().elem_type())};
  if (!proto.tensor_type().has_shape()) return type;
  Shape& shape = type.shape.emplace();
  for (const auto& dim : proto.tensor_type().shape().dim()) {
    shape.push_back(dim.has_dim_value() ? Dim(dim.dim_value()) : Dim(Symbol{}));
  }
  return type;
}

/// Nothing where the two contradict each other.
std::optional<TypeProto> merged(const TypeProto& inferred, const Type& declared) {
  if (inferred.value_case() == TypeProto::VALUE_NOT_SET) return to_proto(declared);
  if (!inferred.has_tensor_type() || !declared.shape) return inferred;
  Type type = tensor_type_of(inferred);
  if (!type.shape) return to_proto({type.dtype, declared.shape});
  if (type.shape->size() != declared.shape->size()) return std::nullopt;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    Dim& size = (*type.shape)[axis];
    const Dim& stated = (*declared.shape)[axis];
    if (size.is_constant() && stated.is_constant() && size != stated) return std::nullopt;
    if (stated.is_constant()) size = stated;
  }
  return to_proto(type);
}

/// Whether `type` states a rank or a size that `other` does not.
bool states_more(const Type& type, const Type& other) {
  if (!type.shape || !other.shape) return type.shape.has_value();
  const auto is_stated = [](const Dim& dim, const Dim& other_dim) { return !dim.is_constant() || dim == other_dim; };
  return !std::ranges::equal(*type.shape, *other.shape, is_stated);
}

/// Whether one value may have a size that goes by a name, and the other another size there.
bool may_have_unlike_names(const Value& a, const Value& b) {
  const auto are_alike = [](const Dim& x, const Dim& y) { return x == y || (!is_writable(x) && !is_writable(y)); };
  return !a.shape() || !b.shape() || !std::ranges::equal(*a.shape(), *b.shape(), are_alike);
}

bool has_shape(const TypeProto& type) { return type.tensor_type().has_shape(); }

template <class Call>
bool succeeds(const Call& call_into_libonnx) try {
  call_into_libonnx();
  return true;
} catch (const onnx::InferenceError&) {
  return false;
} catch (const std::logic_error&) {  // Some functions index a list with a size that they have not checked.
  return false;
}

class Walker {
 public:
  HarmfulShapes harmful;

  /// With no `saved` types, it reads the declared ones.
  Walker(const Model& model, const SavedTypes* saved) : model_(model), saved_(saved) { walk(model.graph(), {}); }

  /// Empty for a subgraph that ONNX's inference does not enter.
  const TypeProtos& outputs_of(const Graph& graph) { return outputs_[&graph]; }

 private:
  /// For one call of a function.
  Walker(const Walker& caller, const Function& function)
      : model_(caller.model_),
        saved_(nullptr),
        function_(&function),
        depth_(caller.depth_ + 1),
        calls_(caller.calls_) {}

  int64_t opset(std::string_view domain = {}) const {
    return imported_version(function_ ? function_->opsets : model_.opsets, domain);
  }

  class SubgraphInferencer final : public onnx::GraphInferencer {
   public:
    SubgraphInferencer(Walker& walker, const Graph& subgraph) : walker_(walker), subgraph_(subgraph) {}

    std::vector<const TypeProto*> doInferencing(const std::vector<const TypeProto*>& inputs,
                                                const std::vector<const onnx::TensorProto*>& /*data*/) override {
      std::vector<const TypeProto*> outputs;
      for (const TypeProto& type : walker_.walk(subgraph_, inputs)) outputs.push_back(&type);
      return outputs;
    }

   private:
    Walker& walker_;
    const Graph& subgraph_;
  };

  /// Lets the inference function of an If, a Loop or a Scan walk the node's subgraphs.
  class Context final : public InferenceContext {
   public:
    Context(Walker& walker, const Node& node) : InferenceContext(node), walker_(walker) {}

    const onnx::TensorShapeProto* getSymbolicInput(size_t index) const override {
      return has_shape(inputs.at(index)) ? walker_.elements_of(node().input(index)) : nullptr;
    }

    /// ONNX Runtime treats a list of sizes that it has followed in full as a constant.
    const onnx::TensorProto* getInputData(size_t index) const override {
      if (const onnx::TensorProto* stored = InferenceContext::getInputData(index)) return stored;
      const onnx::TensorShapeProto* elements = getSymbolicInput(index);
      const auto is_known = [](const auto& element) { return element.has_dim_value(); };
      if (!elements || inputs[index].tensor_type().elem_type() != onnx::TensorProto::INT64) return nullptr;
      if (!std::ranges::all_of(elements->dim(), is_known)) return nullptr;
      onnx::TensorProto& tensor = followed_.emplace_back();
      tensor.set_data_type(onnx::TensorProto::INT64);
      if (inputs[index].tensor_type().shape().dim_size() > 0) tensor.add_dims(elements->dim_size());
      for (const auto& element : elements->dim()) tensor.add_int64_data(element.dim_value());
      return &tensor;
    }

    onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& name) override {
      const Graph* subgraph = node().get_graph(name);
      if (!subgraph) fail_type_inference("no graph is named ", name);
      return &inferencers_.emplace_back(walker_, *subgraph);
    }

   private:
    Walker& walker_;
    std::list<SubgraphInferencer> inferencers_;
    mutable std::list<onnx::TensorProto> followed_;
  };

  /// Lets the data propagation function of a Shape, a Gather and the like follow lists of sizes, as ONNX Runtime does.
  class Propagation final : public onnx::DataPropagationContext {
   public:
    Propagation(Walker& walker, const Node& node) : walker_(walker), node_(node), attributes_(node) {}

    const onnx::AttributeProto* getAttribute(const std::string& name) const override {
      return attributes_.getAttribute(name);
    }
    size_t getNumInputs() const override { return node_.inputs().size(); }
    const TypeProto* getInputType(size_t index) const override { return type_of(node_.input(index)); }
    size_t getNumOutputs() const override { return node_.outputs().size(); }
    const TypeProto* getOutputType(size_t index) const override { return type_of(node_.output(index)); }
    const onnx::TensorShapeProto* getInputData(size_t index) override {
      return walker_.elements_of(node_.input(index));
    }
    void addOutputData(size_t index, onnx::TensorShapeProto&& elements) override {
      if (elements.dim_size() <= most_elements) walker_.elements_[node_.output(index)] = std::move(elements);
    }

   private:
    const TypeProto* type_of(const Value* value) const { return value ? &walker_.types_.at(value) : nullptr; }

    Walker& walker_;
    const Node& node_;
    InferenceContext attributes_;
  };

  const onnx::TensorShapeProto* elements_of(const Value* value) {
    if (const auto found = elements_.find(value); found != elements_.end()) return &found->second;
    const std::optional<Tensor> tensor = stored_tensor(value);
    if (!tensor || tensor->shape().size() > 1 || tensor->size() > most_elements) return nullptr;
    if (tensor->dtype() != DType::Int64 && tensor->dtype() != DType::Int32) return nullptr;
    onnx::TensorShapeProto& elements = elements_[value];
    for (const int64_t number : tensor->ints()) elements.add_dim()->set_dim_value(number);
    return &elements;
  }

  const TypeProtos& walk(const Graph& graph, const std::vector<const TypeProto*>& given) {
    for (const Value* value : graph.initializers()) {
      types_[value] = to_proto(value->initializer() ? Type::of(*value->initializer()) : value->facts.type);
    }
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const Value* input = graph.inputs()[i];
      const Type declared = saved_ ? saved_->input(graph, i) : input->declared;
      const TypeProto inferred = i < given.size() && given[i] ? *given[i] : TypeProto();
      types_[input] = merged(inferred, declared).value_or(to_proto(declared));
    }
    for (const Node* node : graph.nodes()) visit(*node);
    TypeProtos outputs;
    for (size_t i = 0; i < graph.outputs().size(); ++i) outputs.push_back(visit_output(graph, i));
    return outputs_[&graph] = std::move(outputs);
  }

  static Use input_use(const Node& node, size_t index) {
    return *std::ranges::find_if(node.input(index)->uses(),
                                 [&](const Use& use) { return use.node == &node && use.index == index; });
  }

  static Use output_use(const Graph& graph, size_t index) {
    return *std::ranges::find_if(graph.outputs()[index]->uses(), [&](const Use& use) {
      return use.node->op() == Op::Return && &use.node->graph() == &graph && use.index == index;
    });
  }

  TypeProto visit_output(const Graph& graph, size_t index) {
    const Type declared = saved_ ? saved_->output(graph, index) : graph.ports()[index].declared;
    const TypeProto& inferred = types_[graph.outputs()[index]];
    if (type_without_iterations(graph, index) && states_more(tensor_type_of(inferred), declared)) {
      harmful.revealed.push_back(output_use(graph, index));
      return to_proto(declared);
    }
    if (auto type = merged(inferred, declared)) return *type;
    if (has_shape(inferred)) harmful.rejected.push_back(output_use(graph, index));
    return to_proto(declared);
  }

  Type declared_type(const Value& value) const {
    if (!saved_) return value.declared;
    // The shape of a graph's output is declared on its port, and `visit_output` checks that.
    return port_type(value).is_known() ? Type{value.dtype()} : saved_->inner(value);
  }

  /// What its own graph declares of a value as an output.
  Type port_type(const Value& value) const {
    if (!saved_ || !value.is_output()) return {};
    for (const Use& use : value.uses()) {
      const bool is_port = use.node->op() == Op::Return && &use.node->graph() == &value.graph();
      if (is_port) return saved_->output(value.graph(), use.index);
    }
    return {};
  }

  /// Walks a copy of the body. All calls share the body itself, so what is harmful in it is hidden at the call.
  bool infer_call(const Function& function, Context& context, const Node& call) {
    if (!function_) *calls_ = 0;
    if (++*calls_ > most_calls || depth_ > deepest_call) return true;
    Model scratch;
    Graph& body = scratch.graph();
    Walker inner(*this, function);
    Values arguments;
    std::vector<const TypeProto*> types;
    for (size_t i = 0; i < call.inputs().size(); ++i) {
      const std::optional<Tensor> stored = has_shape(context.inputs[i]) ? stored_tensor(call.input(i)) : std::nullopt;
      arguments.push_back(stored ? body.add_initializer(*stored) : call.input(i) ? body.add_input({}, {}) : nullptr);
      if (stored || !call.input(i)) continue;
      types.push_back(&context.inputs[i]);
      if (const auto* elements = context.getSymbolicInput(i)) inner.elements_[arguments.back()] = *elements;
    }
    const Values results = instantiate(function, call, arguments, body);
    // Only the call's results tell that the runtime has other shapes inside, so any that is read there may be wrong.
    const auto differs = [](const Value* value) { return value && value->facts.onnx_inference_differs; };
    for (Node* node : std::ranges::any_of(call.outputs(), differs) ? body.all_nodes() : std::vector<Node*>()) {
      for (Value* result : node->outputs()) {
        if (result) result->facts.onnx_inference_differs = true;
      }
    }
    inner.walk(body, types);
    for (size_t i = 0; i < std::min(results.size(), context.outputs.size()); ++i)
      context.outputs[i] = inner.types_[results[i]];
    return inner.harmful.rejected.empty();
  }

  /// The types of the node's outputs; nothing where ONNX's inference fails or contradicts what is declared. The call of
  /// a local function has no schema.
  std::optional<TypeProtos> infer(const Node& node, const onnx::OpSchema* schema, TypeProtos inputs) {
    Context context(*this, node);
    context.inputs = std::move(inputs);
    const bool passes = schema ? succeeds([&] { schema->GetTypeAndShapeInferenceFunction()(context); })
                               : infer_call(*model_.function_of(node), context, node);
    if (!passes) return std::nullopt;
    for (const Value* output : node.outputs()) {
      if (!output) continue;
      auto type = merged(context.outputs[output->index()], declared_type(*output));
      if (!type) return std::nullopt;
      context.outputs[output->index()] = std::move(*type);
    }
    return std::move(context.outputs);
  }

  void visit(const Node& node) {
    repeat_progress();
    for (const Value* output : node.outputs()) {
      if (!output) continue;
      const Type of_port = port_type(*output);
      types_[output] = to_proto(of_port.is_known() ? of_port : declared_type(*output));
    }
    TypeProtos inputs;
    for (const Value* input : node.inputs()) inputs.push_back(input ? types_[input] : TypeProto());
    const onnx::OpSchema* schema = schema_with_inference(node, opset(node.operator_id().domain));
    const auto is_typed = [this](const Value* input) {
      return !input || types_[input].value_case() != TypeProto::VALUE_NOT_SET;
    };
    const bool can_infer = schema ? is_complete(node, *schema) : model_.function_of(node) != nullptr;
    if (!can_infer || !std::ranges::all_of(node.inputs(), is_typed)) {
      for (const Graph* subgraph : node.subgraphs()) walk(*subgraph, {});
      return;
    }
    std::optional<TypeProtos> outputs = reads_wrong_shape(node) ? std::nullopt : infer(node, schema, inputs);
    if (node.op() == Op::If && opset() < 11 && hide_unlike_branch_outputs(node)) return;
    if (!outputs) return hide_inputs(node, schema, inputs);
    set_outputs(node, *outputs);
    if (!schema) return;
    Propagation propagation(*this, node);
    succeeds([&] { schema->GetDataPropagationFunction()(propagation); });
  }

  /// ONNX Runtime's optimizer replaces a Shape or a Size by the sizes that it has inferred.
  bool reads_wrong_shape(const Node& node) {
    if (!node.is({Op::Shape, Op::Size}) || !node.input(0)->facts.onnx_inference_differs) return false;
    return states_more(tensor_type_of(types_[node.input(0)]), node.input(0)->facts.type);
  }

  /// Before opset 11, ONNX's inference takes whatever either branch states of a shape to hold for both.
  bool hide_unlike_branch_outputs(const Node& node) {
    const std::vector<Graph*> branches = node.subgraphs();
    const size_t before = harmful.rejected.size();
    const size_t count = std::min(outputs_of(*branches.front()).size(), outputs_of(*branches.back()).size());
    for (size_t i = 0; i < count; ++i) {
      const Type first = tensor_type_of(outputs_of(*branches.front())[i]);
      const Type second = tensor_type_of(outputs_of(*branches.back())[i]);
      const bool are_unlike = states_more(first, second) || states_more(second, first) ||
                              (!first.is_static() &&
                               may_have_unlike_names(*branches.front()->outputs()[i], *branches.back()->outputs()[i]));
      if (are_unlike && first.shape) harmful.rejected.push_back(output_use(*branches.front(), i));
      if (are_unlike && second.shape) harmful.rejected.push_back(output_use(*branches.back(), i));
    }
    return harmful.rejected.size() > before;
  }

  /// Hides the shapes of the node's inputs, one after the other, until it passes. If it never does, the fault lies
  /// elsewhere, such as in a type.
  void hide_inputs(const Node& node, const onnx::OpSchema* schema, TypeProtos inputs) {
    std::vector<Use> hidden;
    for (uint32_t i = 0; i < inputs.size(); ++i) {
      if (!has_shape(inputs[i])) continue;
      forget_shapes(inputs[i]);
      hidden.push_back(input_use(node, i));
      if (!node.subgraphs().empty()) continue;  // Each trial would walk them again.
      if (auto outputs = infer(node, schema, inputs)) {
        std::ranges::copy(hidden, std::back_inserter(harmful.rejected));
        return set_outputs(node, *outputs);
      }
    }
    if (!node.subgraphs().empty()) std::ranges::copy(hidden, std::back_inserter(harmful.rejected));
  }

  void set_outputs(const Node& node, TypeProtos& outputs) {
    for (const Value* output : node.outputs()) {
      if (!output) continue;
      const TypeProto& inferred = outputs[output->index()];
      types_[output] = merged(inferred, port_type(*output)).value_or(inferred);
    }
  }

  const Model& model_;
  const SavedTypes* saved_;
  const Function* function_ = nullptr;
  int depth_ = 0;
  std::shared_ptr<int> calls_ = std::make_shared<int>(0);  ///< Made so far by one call of the main graph.
  absl::flat_hash_map<const Value*, TypeProto> types_;
  std::unordered_map<const Value*, onnx::TensorShapeProto> elements_;
  std::unordered_map<const Graph*, TypeProtos> outputs_;
};

/// For any other node ONNX's inference agrees with ours, so most models need no second inference.
bool may_be_rejected(const Model& model, const Node* node) {
  const Value* output = node->output();
  if (!output || !output->facts.type.is_known()) return false;
  if (!is_standard(node->op())) return model.function_of(*node) != nullptr;
  if (node->graph().owner() || output->facts.onnx_inference_differs) return true;
  if (node->is({Op::If, Op::Loop, Op::Scan})) return true;
  return !output->shape() && std::ranges::all_of(node->inputs(), [](const Value* x) { return !x || x->shape(); });
}

size_t count_of_states(const Node& loop) { return std::max<size_t>(loop.inputs().size(), 2) - 2; }

}  // namespace

HarmfulShapes find_harmful_shapes(const Model& model) {
  if (std::ranges::none_of(model.graph().all_nodes(), std::bind_front(may_be_rejected, std::cref(model)))) return {};
  const SavedTypes saved(model.graph());
  return Walker(model, &saved).harmful;
}

void record_visible_scan_outputs(Model& model) {
  std::vector<Node*> loops = model.graph().all_nodes();
  std::erase_if(loops, [](const Node* node) {
    return node->op() != Op::Loop || !node->get_graph("body") || node->outputs().size() <= count_of_states(*node);
  });
  if (loops.empty()) return;
  Walker walker(model, nullptr);
  for (const Node* loop : loops) {
    Graph& body = *loop->get_graph("body");
    const TypeProtos& types = walker.outputs_of(body);
    for (size_t i = 1 + count_of_states(*loop); i < types.size(); ++i) {
      if (types[i].has_tensor_type()) set_visible_type(body.port(i), tensor_type_of(types[i]));
    }
  }
}

}  // namespace onnxcut::io
