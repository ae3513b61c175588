#include "opset/ir_version.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "io/limits.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut {
namespace {

/// The newest feature of the file format that a model uses.
class NewestFeature {
 public:
  int64_t version = io::limits::oldest_ir_version;
  std::string name;

  explicit NewestFeature(const Model& model) {
    add(model.graph());
    for (const Function& function : model.functions) {
      add(8, "local functions");
      if (!function.attribute_defaults.empty()) add(9, "defaults for the attributes of functions");
      if (!function.id.overload.empty()) add(10, "overloaded functions");
      add(*function.body);
    }
  }

 private:
  void add(int64_t first_version, std::string_view feature) {
    if (first_version <= version) return;
    version = first_version;
    name = feature;
  }

  void add(DType dtype) {
    using enum DType;
    // Each version's new types follow those of the one before.
    for (const auto& [first_type, first_version] : {std::pair(Float6E2M3, 14),
                                                    {UInt2, 13},
                                                    {Float8E8M0, 12},
                                                    {Float4E2M1, 11},
                                                    {UInt4, 10},
                                                    {Float8E4M3FN, 9},
                                                    {BFloat16, 4}}) {
      if (dtype >= first_type && first_version > version) return add(first_version, cat("the type ", dtype));
    }
  }

  void add(const onnx::TypeProto& type) {
    if (type.has_tensor_type()) add(static_cast<DType>(type.tensor_type().elem_type()));
    if (type.has_sparse_tensor_type()) add(8, "sparse tensor types");
    if (type.has_optional_type()) add(8, "optional types");
    if (type.has_optional_type()) add(type.optional_type().elem_type());
    if (type.has_sequence_type()) add(type.sequence_type().elem_type());
  }

  void add(const Value* value) {
    if (!value) return;
    add(value->initializer() ? value->initializer()->dtype() : value->dtype());
    if (!value->sparse.empty()) add(6, "sparse initializers");
    if (value->is_input() && value->initializer()) add(4, "inputs with a default value");
    const std::string& other = value->facts.type.other;
    if (onnx::TypeProto type; !other.empty() && type.ParseFromString(other)) add(type);
  }

  void add(const Graph& main) {
    for (const Graph* graph : main.all_graphs()) {
      for (const Value* value : graph->inputs()) add(value);
      for (const Value* value : graph->initializers()) add(value);
      if (graph->owner() && !graph->initializers().empty()) add(4, "initializers in subgraphs");
    }
    for (const Node* node : main.all_nodes()) {
      for (const Value* value : node->outputs()) add(value);
      for (const Attribute& attribute : node->attributes()) {
        if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) add(tensor->dtype());
      }
      if (node->attribute("sparse_value")) add(6, "sparse constants");
      // Nothing is inferred inside a function.
      if (node->op() == Op::Cast) add(static_cast<DType>(node->get_int("to")));
    }
  }
};

int64_t count_reached(std::initializer_list<int64_t> first_opsets, int64_t opset) {
  return std::ranges::count_if(first_opsets, [opset](int64_t first) { return opset >= first; });
}

}  // namespace

int64_t ir_version_of_opset(int64_t opset) {
  return 4 + count_reached({10, 11, 12, 15, 19, 21, 23, 24, 25, 28}, opset);
}

void lower_ir_version(Model& model) {
  // We cannot tell what a newer file uses.
  if (model.ir_version > newest_ir_version || model.opset() > newest_known_opset()) return;
  const int64_t for_ml = 4 + count_reached({2, 2, 3, 3, 4, 5}, model.opset("ai.onnx.ml"));
  const int64_t least = std::max({ir_version_of_opset(model.opset()), for_ml, NewestFeature(model).version});
  model.ir_version = std::min(model.ir_version, least);
}

void set_ir_version(Model& model, int64_t version) {
  const NewestFeature feature(model);
  if (version < feature.version)
    throw RequestError("IR version ", version, " does not have ", feature.name, "; the model needs ", feature.version);
  model.ir_version = version;
}

}  // namespace onnxcut
