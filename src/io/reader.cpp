#include "io/reader.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <set>

#include "base/stoppable.h"
#include "io/attribute_proto.h"
#include "io/limits.h"
#include "io/onnx_inference.h"
#include "io/quantization_annotations.h"
#include "io/role_metadata.h"
#include "io/schema.h"
#include "io/validate.h"
#include "io/value_info_proto.h"
#include "ir/builtin_operators.h"
#include "ir/opset_imports.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut::io {
namespace {

using Messages = std::vector<std::string_view>;

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? std::string_view() : domain; }

/// Where a domain is imported twice, the last one counts, as it does in ONNX Runtime.
OpsetImports read_opsets(const Messages& messages) {
  OpsetImports opsets;
  absl::flat_hash_map<std::string_view, size_t> places;
  for (const std::string_view message : messages) {
    const std::string_view domain = canonical_domain(find_bytes(message, schema::opset::domain));
    const auto [place, is_new] = places.try_emplace(domain, opsets.size());
    if (is_new) opsets.emplace_back(domain, 0);
    for (const Field& field : Fields(message)) {
      if (field.number == schema::opset::version) opsets[place->second].second = field.integer();
    }
  }
  return opsets;
}

/// The names that a graph defines, and those of the graphs around it.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer), depth_(outer ? outer->depth_ + 1 : 0) {
    if (depth_ > limits::subgraph_depth) {
      throw InputError("subgraphs are nested more than ", limits::subgraph_depth, " deep, which is the limit");
    }
  }

  void reserve(size_t count) { values_.reserve(count); }

  void define(Value* value) {
    if (value->name.empty()) throw InputError("an input or initializer has no name");
    if (!values_.emplace(value->name, value).second) throw InputError(quote(value->name), " is defined twice");
  }

  Value* find_here(std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? nullptr : found->second;
  }

  Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope; scope = scope->outer_) {
      if (Value* value = scope->find_here(name)) return value;
    }
    return nullptr;
  }

  Value* output(std::string_view name) const {
    Value* value = find(name);
    if (!value) throw InputError("output ", quote(name), " is not defined");
    return value;
  }

 private:
  const Scope* outer_;
  size_t depth_;
  absl::flat_hash_map<std::string_view, Value*> values_;  // the keys lie in the values
};

class ModelReader {
 public:
  explicit ModelReader(Source& source) : source_(source) {}

  Model read(std::string_view message) {
    report_progress("reading", 0, 0);
    Messages graphs, opsets, functions;
    model_.ir_version = 0;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case schema::model::ir_version: model_.ir_version = field.integer(); break;
        case schema::model::graph: graphs.push_back(field.bytes()); break;
        case schema::model::opset_import: opsets.push_back(field.bytes()); break;
        case schema::model::functions: functions.push_back(field.bytes()); break;
        case schema::model::metadata_props:
          model_.metadata.emplace_back(find_bytes(field.bytes(), schema::entry::key),
                                       find_bytes(field.bytes(), schema::entry::value));
          break;
        default: model_.extra += field.whole;
      }
    }
    if (graphs.size() != 1) throw Malformed(graphs.empty() ? "it holds no graph" : "it holds several main graphs");
    if (model_.ir_version <= 0) throw Malformed("it has no IR version");
    if (model_.ir_version < limits::oldest_ir_version) {
      throw InputError("its IR version is ", model_.ir_version, ", and the oldest that can be read is ",
                       limits::oldest_ir_version);
    }
    if (opsets.empty()) throw InputError("it imports no opset; it may be cut off");
    model_.opsets = read_opsets(opsets);

    for (const std::string_view function : functions) declare_function(function);
    opsets_ = &model_.opsets;
    read_graph(graphs.front(), model_.graph(), nullptr);
    for (size_t i = 0; i < functions.size(); ++i) read_function(functions[i], model_.functions[i]);
    validate(model_);
    record_visible_scan_outputs(model_);
    if (!take_roles_from_metadata(model_)) migrate_roles_of_0_2(model_.graph());
    return std::move(model_);
  }

 private:
  void declare_function(std::string_view message) {
    OperatorId id{std::string(canonical_domain(find_bytes(message, schema::function::domain))),
                  std::string(find_bytes(message, schema::function::name)),
                  std::string(find_bytes(message, schema::function::overload))};
    if (id.overload.empty()) shadowed_operators_.insert(find_operator(id.domain, id.type));
    model_.functions.push_back({std::move(id), &model_.new_graph()});
  }

  void read_function(std::string_view message, Function& function) {
    Graph& body = *function.body;
    Scope scope(nullptr);
    Messages nodes, outputs, infos, opsets, defaults;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case schema::function::name:
        case schema::function::domain:
        case schema::function::overload: break;
        case schema::function::input: scope.define(body.add_input(std::string(field.bytes()), {})); break;
        case schema::function::output: outputs.push_back(field.bytes()); break;
        case schema::function::attribute: function.attribute_names.emplace_back(field.bytes()); break;
        case schema::function::attribute_proto: defaults.push_back(field.bytes()); break;
        case schema::function::node: nodes.push_back(field.bytes()); break;
        case schema::function::opset_import: opsets.push_back(field.bytes()); break;
        case schema::function::value_info: infos.push_back(field.bytes()); break;
        default: function.extra += field.whole;
      }
    }
    function.opsets = read_opsets(opsets);
    opsets_ = &function.opsets;
    const Scope nothing(nullptr);
    for (const std::string_view attribute : defaults) {
      function.attribute_defaults.push_back(attribute_in(attribute, body, nothing));
    }
    read_nodes(nodes, body, scope);
    read_value_infos(infos, scope);
    for (const std::string_view name : outputs) body.add_output(scope.output(name));
  }

  void read_graph(std::string_view message, Graph& graph, const Scope* outer) {
    Scope scope(outer);
    Messages nodes, inputs, outputs, infos, annotations;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case schema::graph::name: graph.name = field.bytes(); break;
        case schema::graph::node: nodes.push_back(field.bytes()); break;
        case schema::graph::initializer: read_initializer(field.bytes(), graph, scope); break;
        case schema::graph::sparse_initializer: read_sparse_initializer(field.bytes(), graph, scope); break;
        case schema::graph::input: inputs.push_back(field.bytes()); break;
        case schema::graph::output: outputs.push_back(field.bytes()); break;
        case schema::graph::value_info: infos.push_back(field.bytes()); break;
        case schema::graph::quantization_annotation: annotations.push_back(field.bytes()); break;
        default: graph.extra += field.whole;
      }
      source_.passed(field.whole);
    }
    read_inputs(inputs, graph, scope);
    read_nodes(nodes, graph, scope);
    read_value_infos(infos, scope);
    for (const std::string_view annotation : annotations) {
      read_quantization_annotation(annotation, [&scope](std::string_view name) { return scope.find(name); });
    }
    for (const std::string_view output : outputs) {
      Value* value = scope.output(value_info_name(output));
      ValueInfo info = read_value_info(output, named_dims_, value->id());
      if (&value->graph() == &graph && value->producer() && info.type.is_known()) value->declared = info.type;
      graph.add_output(value, {value->name, std::move(info.type), std::move(info.extra)});
    }
  }

  void read_initializer(std::string_view message, Graph& graph, Scope& scope) {
    repeat_progress();
    StoredTensor read = read_tensor(message, source_);
    // Some exporters write a shared weight once for each of its consumers.
    const Value* earlier = scope.find_here(read.name);
    if (earlier && earlier->initializer() && *earlier->initializer() == read.tensor) return;
    Value* value = graph.add_initializer(std::move(read.tensor), std::move(read.name));
    value->facts.type = Type::of(*value->initializer());
    value->tensor_extra = std::move(read.extra);
    scope.define(value);
  }

  void read_sparse_initializer(std::string_view message, Graph& graph, Scope& scope) {
    SparseTensor read = read_sparse_tensor(message, source_);
    Value* value = graph.add_sparse_initializer(std::move(read.serialized), std::move(read.name));
    value->facts.type = std::move(read.type);
    scope.define(value);
  }

  void read_inputs(const Messages& messages, Graph& graph, Scope& scope) {
    Values inputs;
    std::set<uint32_t> listed;
    for (const std::string_view message : messages) {
      const std::string_view name = value_info_name(message);
      Value* value = scope.find_here(name);
      const bool has_default = value != nullptr;
      if (!value) {
        value = graph.add_input(std::string(name), {});
        scope.define(value);
      }
      if (!listed.insert(value->id()).second) throw InputError("input ", quote(name), " is defined twice");
      declare(*value, message);
      // Before IR version 4, every constant had to be listed as an input.
      if (has_default && model_.ir_version < 4) continue;
      if (&graph == &model_.graph()) {
        if (!value->declared.is_known()) throw InputError("input ", quote(name), " has no type");
        value->facts.type = value->declared;
      }
      inputs.push_back(value);
    }
    if (inputs != graph.inputs()) graph.set_inputs(std::move(inputs));
  }

  void read_value_infos(const Messages& messages, const Scope& scope) {
    for (const std::string_view message : messages) {
      Value* value = scope.find_here(value_info_name(message));
      if (value && !(value->is_input() && value->declared.is_known())) declare(*value, message);
      source_.passed(message);
    }
  }

  void declare(Value& value, std::string_view message) {
    ValueInfo info = read_value_info(message, named_dims_, value.id());
    value.declared = std::move(info.type);
    value.info_extra = std::move(info.extra);
  }

  /// All outputs are defined before any input is looked up, so the nodes may come in any order.
  void read_nodes(const Messages& messages, Graph& graph, Scope& scope) {
    scope.reserve(messages.size());
    std::vector<Node*> nodes;
    nodes.reserve(messages.size());
    for (const std::string_view message : messages) {
      report_progress("reading", nodes.size(), 2 * messages.size());
      nodes.push_back(&create_node(message, graph, scope));
    }
    for (size_t i = 0; i < nodes.size(); ++i) {
      report_progress("reading", nodes.size() + i, 2 * nodes.size());
      connect_node(messages[i], *nodes[i], scope);
    }
  }

  Node& create_node(std::string_view message, Graph& graph, Scope& scope) {
    Node& node = graph.add_node(Op::Identity, {}, {}, 0);
    std::string_view domain, type, overload;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case schema::node::input:
        case schema::node::attribute: break;
        case schema::node::output: add_output(node, field.bytes(), scope); break;
        case schema::node::name: node.name = field.bytes(); break;
        case schema::node::op_type: type = field.bytes(); break;
        case schema::node::domain: domain = canonical_domain(field.bytes()); break;
        case schema::node::overload: overload = field.bytes(); break;
        default: node.extra += field.whole;
      }
    }
    if (type.empty()) throw Malformed("a node has no operator");
    const Op op = overload.empty() ? find_operator(domain, type) : Op::Other;
    const int64_t opset = imported_version(*opsets_, domain);
    if (op == Op::Other || !is_known_at(op, opset) || opset < first_opset(op) || shadowed_operators_.contains(op)) {
      node.set_op(OperatorId{std::string(domain), std::string(type), std::string(overload)});
    } else {
      node.set_op(op);
    }
    source_.passed(message);
    return node;
  }

  static void add_output(Node& node, std::string_view name, Scope& scope) {
    Value* value = node.add_output();
    if (name.empty()) return node.omit_output(value->index());
    value->name = name;
    scope.define(value);
  }

  void connect_node(std::string_view message, Node& node, const Scope& scope) {
    Values inputs;
    for (const Field& field : Fields(message)) {
      if (field.number == schema::node::input) {
        const std::string_view name = field.bytes();
        inputs.push_back(name.empty() ? nullptr : scope.find(name));
        if (name.empty() || inputs.back()) continue;
        throw InputError(describe(node), " reads ", quote(name), ", which is not defined");
      }
      if (field.number == schema::node::attribute) {
        Attribute attribute = attribute_in(field.bytes(), node.graph(), scope);
        if (node.attribute(attribute.name)) {
          throw InputError(describe(node), " has two attributes named ", quote(attribute.name));
        }
        node.set_attribute(std::move(attribute));
      }
    }
    node.set_inputs(inputs);
    source_.passed(message);
  }

  Attribute attribute_in(std::string_view message, Graph& graph, const Scope& scope) {
    return read_attribute(message, source_, [&](std::string_view graph_message) {
      Graph& subgraph = graph.new_subgraph();
      read_graph(graph_message, subgraph, &scope);
      return &subgraph;
    });
  }

  Source& source_;
  Model model_;
  NamedDims named_dims_;
  std::set<Op> shadowed_operators_;       // by local functions of the same name
  const OpsetImports* opsets_ = nullptr;  // of the graph or function that is being read
};

}  // namespace

Model read_model(std::string_view message, Source& source) { return ModelReader(source).read(message); }

}  // namespace onnxcut::io
