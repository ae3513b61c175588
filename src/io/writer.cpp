#include "io/writer.h"

#include <algorithm>

#include "io/attribute_proto.h"
#include "io/barriers.h"
#include "io/names.h"
#include "io/quantization_annotations.h"
#include "io/role_metadata.h"
#include "io/saved_types.h"
#include "io/schema.h"
#include "io/value_info_proto.h"
#include "onnxcut/base/progress.h"

namespace onnxcut::io {
namespace {

/// Before version 4 every initializer must be an input too, and a subgraph's inputs are not ours to add to.
int64_t saved_ir_version(const Model& model) {
  if (model.ir_version >= 4) return model.ir_version;
  const bool fits = std::ranges::all_of(
      model.graph().all_graphs(), [](const Graph* graph) { return !graph->owner() || graph->initializers().empty(); });
  return fits ? model.ir_version : 4;
}

class ModelWriter {
 public:
  ModelWriter(const Model& model, DataFile* data_file, DetachedWeights* detached)
      : model_(model),
        data_file_(data_file),
        detached_(detached),
        imports_(model.opsets),
        ir_version_(saved_ir_version(model)),
        types_(model.graph()) {}

  Rope write() {
    out_.integer(schema::model::ir_version, ir_version_);
    out_.raw(model_.extra);
    out_.message(schema::model::graph, [&] { write_graph(model_.graph()); });
    for (const auto& [key, value] : metadata_with_roles(model_)) {
      out_.message(schema::model::metadata_props, [&] {
        out_.bytes(schema::entry::key, key);
        out_.bytes(schema::entry::value, value);
      });
    }
    for (const Function& function : model_.functions) {
      out_.message(schema::model::functions, [&] { write_function(function); });
    }
    // Last, so that no part of a cut-off file passes for a model.
    write_opsets(schema::model::opset_import, imports_);
    return out_.take();
  }

 private:
  void write_opsets(uint32_t number, const std::vector<std::pair<std::string, int64_t>>& opsets) {
    for (const auto& [domain, version] : opsets) {
      out_.message(number, [&] {
        out_.bytes(schema::opset::domain, domain);
        out_.integer(schema::opset::version, version);
      });
    }
  }

  void write_function(const Function& function) {
    const Graph& body = *function.body;
    out_.bytes(schema::function::name, function.id.type);
    out_.bytes(schema::function::domain, function.id.domain);
    out_.bytes_if_any(schema::function::overload, function.id.overload);
    for (const std::string& name : function.attribute_names) out_.bytes(schema::function::attribute, name);
    write_attributes(schema::function::attribute_proto, function.attribute_defaults);
    write_opsets(schema::function::opset_import, function.opsets);

    const std::vector<const Node*> nodes = body.nodes();
    const ValueNames::Scope scope(names_, body, nodes, false);
    for (const Value* input : body.inputs()) out_.bytes(schema::function::input, names_.of(input));
    for (const NamedOutput& output : scope.outputs()) out_.bytes(schema::function::output, output.name);
    write_nodes(schema::function::node, body, nodes, scope);
    for (const Value* input : body.inputs()) write_info_if_any(schema::function::value_info, *input, input->declared);
    for (const Node* node : nodes) {
      for (const Value* value : node->outputs()) {
        if (value) write_info_if_any(schema::function::value_info, *value, value->declared);
      }
    }
    out_.raw(function.extra);
  }

  void write_graph(const Graph& graph) {
    const bool is_main = &graph == &model_.graph();
    const std::vector<const Node*> nodes = graph.nodes();
    const Values initializers = graph.initializers();
    const ValueNames::Scope scope(names_, graph, nodes, is_main);

    write_nodes(schema::graph::node, graph, nodes, scope);
    out_.bytes(schema::graph::name, graph.name.empty() ? "graph" : graph.name);
    write_initializers(initializers, is_main ? detached_ : nullptr);
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const Value* input = graph.inputs()[i];
      write_info(schema::graph::input, names_.of(input), types_.input(graph, i), input->info_extra);
    }
    for (const Value* constant : initializers) {
      if (constant->is_input()) continue;
      const Type type = constant->initializer() ? Type::of(*constant->initializer()) : constant->declared;
      if (ir_version_ < 4) {
        write_info(schema::graph::input, names_.of(constant), type, constant->info_extra);
      } else if (has_saved_fields(constant->info_extra) && !scope.is_output(constant)) {
        write_info(schema::graph::value_info, names_.of(constant), type, constant->info_extra);
      }
    }
    for (size_t i = 0; i < scope.outputs().size(); ++i) {
      write_info(schema::graph::output, scope.outputs()[i].name, types_.output(graph, i), graph.ports()[i].extra);
    }
    for (const Node* node : nodes) {
      for (const Value* value : node->outputs()) {
        if (value && !scope.is_output(value))
          write_info_if_any(schema::graph::value_info, *value, types_.inner(*value));
      }
    }
    for (const StoredTensor& parameter : write_quantization_annotations(out_, graph, names_)) {
      out_.message(schema::graph::initializer, [&] { write_tensor(out_, parameter.tensor, parameter.name, nullptr); });
      if (ir_version_ < 4) write_info(schema::graph::input, parameter.name, Type::of(parameter.tensor), {});
    }
    out_.raw(graph.extra);
  }

  void write_initializers(const Values& initializers, DetachedWeights* detached) {
    constexpr size_t detached_bytes = 16 << 10;
    size_t place = 0;
    for (const Value* value : initializers) {
      const Tensor* tensor = value->initializer();
      if (!tensor) {
        out_.message(schema::graph::sparse_initializer,
                     [&] { write_sparse_tensor(out_, value->sparse, names_.of(value)); });
        continue;
      }
      out_.message(schema::graph::initializer, [&] {
        if (detached && tensor->byte_size() >= detached_bytes) {
          write_tensor_header(out_, *tensor, names_.of(value));
          detached->emplace_back(place, *tensor);
        } else {
          write_tensor(out_, *tensor, names_.of(value), data_file_);
        }
        out_.raw(value->tensor_extra);
      });
      ++place;
    }
  }

  void write_info(uint32_t number, std::string_view name, const Type& type, std::string_view extra) {
    out_.message(number, [&] { write_value_info(out_, name, type, extra); });
  }

  void write_info_if_any(uint32_t number, const Value& value, const Type& type) {
    if (type.is_known() || has_saved_fields(value.info_extra))
      write_info(number, names_.of(&value), type, value.info_extra);
  }

  void write_nodes(uint32_t number, const Graph& graph, const std::vector<const Node*>& nodes,
                   const ValueNames::Scope& scope) {
    const std::vector<std::string> node_names = unique_node_names(nodes);
    for (size_t i = 0; i < nodes.size(); ++i) {
      report_progress("saving", i, nodes.size());
      out_.message(number, [&] { write_node(*nodes[i], node_names[i]); });
    }
    for (size_t i = 0; i < scope.outputs().size(); ++i) {
      if (!scope.outputs()[i].needs_identity) continue;
      out_.message(number, [&] {
        out_.bytes(schema::node::input, names_.of(graph.outputs()[i]));
        out_.bytes(schema::node::output, scope.outputs()[i].name);
        out_.bytes(schema::node::op_type, to_string(Op::Identity));
      });
    }
  }

  void write_node(const Node& node, std::string_view name) {
    for (const Value* input : node.inputs()) {
      // Never hand out a file that is broken by a fault of ours.
      if (input && (input->is_removed() || names_.of(input).empty())) {
        throw RequestError(describe(node), " reads ", quote(input->name), ", which is not in its graph");
      }
      out_.bytes(schema::node::input, names_.of(input));
    }
    for (const Value* output : node.outputs()) out_.bytes(schema::node::output, names_.of(output));
    out_.bytes_if_any(schema::node::name, name);
    out_.bytes(schema::node::op_type, node.op_type());
    write_attributes(schema::node::attribute, node.attributes());
    if (!is_standard(node.op())) {
      const OperatorId id = node.operator_id();
      const auto is_its_domain = [&id](const auto& import) { return import.first == id.domain; };
      if (node.op() != Op::Other && std::ranges::none_of(imports_, is_its_domain)) {
        imports_.emplace_back(id.domain, node.opset());
      }
      out_.bytes_if_any(schema::node::domain, id.domain);
      out_.bytes_if_any(schema::node::overload, id.overload);
    }
    out_.raw(node.extra);
  }

  void write_attributes(uint32_t number, const Attributes& attributes) {
    for (const Attribute& attribute : attributes) {
      out_.message(number, [&] {
        write_attribute(out_, attribute, data_file_, [this](const Graph& subgraph) { write_graph(subgraph); });
      });
    }
  }

  const Model& model_;
  DataFile* data_file_;
  DetachedWeights* detached_;
  std::vector<std::pair<std::string, int64_t>> imports_;  // the model's, and those that registered operators need
  int64_t ir_version_;
  SavedTypes types_;
  Encoder out_;
  ValueNames names_;
};

Rope write(const Model& model, DataFile* data_file, DetachedWeights* detached) {
  const std::optional<Model> guarded = with_barriers(model);
  return ModelWriter(guarded ? *guarded : model, data_file, detached).write();
}

}  // namespace

Rope write_model(const Model& model, DataFile* data_file) { return write(model, data_file, nullptr); }

Rope write_model(const Model& model, DetachedWeights& weights) { return write(model, nullptr, &weights); }

}  // namespace onnxcut::io
