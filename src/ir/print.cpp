#include "ir/print.h"

#include <algorithm>

#include "onnxcut/base/text.h"

namespace onnxcut {
namespace {

constexpr int64_t most_printed_elements = 8;

template <class Items, class Format>
std::string listed(const Items& items, const Format& format) {
  std::vector<std::string> texts;
  std::ranges::transform(items, std::back_inserter(texts), format);
  return join(texts);
}

bool is_printed(const Tensor& tensor) { return tensor.size() <= most_printed_elements && is_plain(tensor.dtype()); }

std::string tensor_text(const Tensor& tensor) {
  if (!is_printed(tensor)) return cat(Type::of(tensor), " {...}");
  if (!is_float(tensor.dtype())) return cat(Type::of(tensor), " {", join(tensor.ints()), '}');
  const auto shortest = [&](double x) {
    return tensor.dtype() == DType::Float64 ? cat(x) : cat(static_cast<float>(x));
  };
  return cat(Type::of(tensor), " {", listed(tensor.doubles(), shortest), '}');
}

std::string name_of(const Value* value) { return value->name.empty() ? cat('%', value->id()) : printable(value->name); }

std::string definition_text(const Value* value) {
  return value ? cat(printable(to_string(value->facts.type)), ' ', name_of(value)) : "";
}

std::string use_text(const Value* value) {
  if (!value) return {};
  const Tensor* tensor = value->producer() ? nullptr : value->constant();
  if (!tensor) return name_of(value);
  return is_printed(*tensor) ? tensor_text(*tensor) : cat(Type::of(*tensor), ' ', name_of(value));
}

std::string graph_text(const Graph& graph, const std::string& indent);

struct AttributeText {
  std::string indent;

  std::string operator()(int64_t number) const { return cat(number); }
  std::string operator()(float number) const { return cat(number); }
  std::string operator()(const std::string& text) const { return quote(text); }
  std::string operator()(const Tensor& tensor) const { return tensor_text(tensor); }
  std::string operator()(const Graph* graph) const { return graph_text(*graph, indent); }
  std::string operator()(const OpaqueAttribute& /*attribute*/) const { return "..."; }
  std::string operator()(const AttributeReference& reference) const { return '@' + printable(reference.name); }
  template <class Item>
  std::string operator()(const std::vector<Item>& items) const {
    return cat('[', listed(items, *this), ']');
  }
};

std::string node_text(const Node& node, const std::string& indent) {
  const std::string attributes = listed(node.attributes(), [&](const Attribute& attribute) {
    return cat(printable(attribute.name), " = ", std::visit(AttributeText{indent}, attribute.value));
  });
  return cat(indent, listed(node.outputs(), definition_text), " = ", printable(to_string(node.operator_id())),
             attributes.empty() ? "" : cat('<', attributes, '>'), '(', listed(node.inputs(), use_text), ")\n");
}

std::string graph_text(const Graph& graph, const std::string& indent) {
  std::vector<std::string> outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const std::string port = printable(graph.ports()[i].name);
    const std::string value = use_text(graph.outputs()[i]);
    outputs.push_back(port.empty() || port == value ? value : cat(port, " = ", value));
  }
  std::string text = cat('(', listed(graph.inputs(), definition_text), ") => (", join(outputs), ") {\n");
  for (const Node* node : graph.nodes()) text += node_text(*node, indent + "  ");
  return cat(text, indent, '}');
}

}  // namespace

std::string to_string(const OperatorId& id) { return id.domain.empty() ? id.type : cat(id.domain, '.', id.type); }

std::string to_text(const Graph& graph) { return graph_text(graph, "") + '\n'; }

}  // namespace onnxcut
