#include "oracle.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/infer/range.h"

namespace onnxcut::test {
namespace {

// Gives each symbol the size that it first stands for.
class Assignment {
 public:
  bool agrees(const Shape& dims, const Ints& numbers) {
    return std::ranges::equal(dims, numbers, [this](const Dim& dim, int64_t number) { return agrees(dim, number); });
  }

 private:
  bool agrees(const Dim& dim, int64_t number) {
    if (number < dim.bounds().low || number > dim.bounds().high) return false;
    if (dim.symbol()) sizes_.emplace(dim, number);
    const Dim known = dim.substitute([this](const Dim& s) { return sizes_.contains(s) ? Dim(sizes_.at(s)) : s; });
    return !known.is_constant() || known == number;
  }

  std::map<Dim, int64_t, Dim::Less> sizes_;
};

std::string facts_complaint(const Value& value, const Tensor& real, Assignment& symbols) {
  if (value.dtype() != real.dtype() || (value.shape() && !symbols.agrees(*value.shape(), real.shape()))) {
    return cat("inferred as ", value.facts.type, " but is ", Type::of(real));
  }
  if (value.facts.elements && !symbols.agrees(*value.facts.elements, real.ints())) {
    return cat("inferred to hold ", *value.facts.elements, " but holds ", join(real.ints()));
  }
  const ValueRange range = range_of(&value);
  if (!is_plain(real.dtype()) || (std::isinf(range.low) && std::isinf(range.high))) return {};
  for (const double number : real.doubles()) {
    if (number < range.low || number > range.high) return cat(number, " is outside ", range.low, "..", range.high);
  }
  return {};
}

std::string label(const Value* value) {
  if (!value) return "_";
  const Tensor* tensor = value->constant();
  if (tensor && is_plain(tensor->dtype()) && tensor->size() <= 8) {
    return cat(to_dims(tensor->shape()), '{', join(tensor->doubles(), ","), '}');
  }
  return cat('%', value->id());
}

std::string labels(const Values& values, bool with_types) {
  std::string text;
  for (const Value* value : values)
    text += cat(' ', label(value), with_types && value ? cat(':', value->facts.type) : "");
  return text;
}

}  // namespace

bool is_thorough() { return std::getenv("ONNXCUT_THOROUGH") != nullptr; }

std::optional<Tensors> try_run(const Model& model, const Feeds& feeds) try {
  return Session(model).run(feeds);
} catch (const RequestError&) {
  return std::nullopt;
}

std::string tensor_complaint(const Tensor& expected, const Tensor& actual, std::optional<double> tolerance) {
  if (Type::of(expected) != Type::of(actual)) return cat(Type::of(expected), " became ", Type::of(actual));
  if (expected == actual) return {};
  if (!is_float(expected.dtype())) return "the elements differ";
  const std::vector<double> before = expected.doubles();
  const std::vector<double> after = actual.doubles();
  for (size_t i = 0; i < before.size(); ++i) {
    const double a = before[i];
    const double b = after[i];
    if ((std::isnan(a) && std::isnan(b)) || (a == b && (tolerance || std::signbit(a) == std::signbit(b)))) continue;
    if (tolerance && std::isfinite(a) && std::abs(a - b) <= *tolerance * (1 + std::abs(a))) continue;
    return cat("element ", i, " was ", a, " and is ", b);
  }
  return {};
}

std::string results_complaint(const Tensors& expected, const Tensors& actual, std::optional<double> tolerance) {
  if (expected.size() != actual.size()) return "the number of outputs changed";
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool is_coarse = tolerance && bit_width(expected[i].dtype()) == 16;
    const std::string complaint =
        tensor_complaint(expected[i], actual[i], is_coarse ? std::max(*tolerance, 1e-2) : tolerance);
    if (!complaint.empty()) return cat("output ", i, ": ", complaint);
  }
  return {};
}

std::string inference_complaint(const Model& model, const Feeds& feeds) try {
  Model probe = model.clone();
  if (const auto conflict = infer_shapes(probe)) return cat(describe(*conflict->node), ": ", conflict->reason);
  Graph& graph = probe.graph();
  graph.clear_outputs();
  for (const Node* node : graph.nodes()) {
    for (Value* output : node->outputs()) {
      if (output && output->dtype() != DType::Undefined) graph.add_output(output, {cat("probe", output->id())});
    }
  }
  if (graph.outputs().empty()) return {};
  // The runtime must not be told what it is to confirm.
  const Model untold = probe.clone();
  for (Value* output : untold.graph().outputs()) output->facts.type.shape = output->declared.shape = std::nullopt;
  const Tensors real = Session(untold).run(feeds);
  Assignment symbols;
  for (const Value* input : graph.inputs()) {
    if (input->shape() && feeds.contains(input->name)) symbols.agrees(*input->shape(), feeds.at(input->name).shape());
  }
  for (size_t i = 0; i < real.size(); ++i) {
    const Value& value = *graph.outputs()[i];
    const std::string complaint = facts_complaint(value, real[i], symbols);
    if (!complaint.empty()) return cat(describe(*value.producer()), ": ", complaint);
  }
  return {};
} catch (const RequestError& error) {
  return error.what();
}

std::string listing(const Graph& graph) {
  std::string text = cat("graph", labels(graph.inputs(), true), '\n');
  for (const Node* node : graph.nodes()) {
    text += cat(labels(node->outputs(), true), " = ", node->op_type(), labels(node->inputs(), false));
    for (const auto& [name, value, extra] : node->attributes()) {
      if (const auto* number = std::get_if<int64_t>(&value)) text += cat(' ', name, '=', *number);
      if (const auto* list = std::get_if<Ints>(&value)) text += cat(' ', name, '=', join(*list, ","));
      if (const auto* word = std::get_if<std::string>(&value)) text += cat(' ', name, '=', *word);
    }
    text += '\n';
    for (const Graph* subgraph : node->subgraphs()) text += listing(*subgraph);
  }
  return cat(text, "return", labels(graph.outputs(), false), '\n');
}

}  // namespace onnxcut::test
