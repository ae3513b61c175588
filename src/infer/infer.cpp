#include "onnxcut/infer/infer.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "infer/inference.h"
#include "infer/newest_opsets.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut {
namespace {

bool has_tracked_elements(DType dtype) {
  return dtype == DType::Int64 || dtype == DType::Int32 || dtype == DType::Bool;
}

bool is_within(DType dtype, const Dim& element) {
  const auto [low, high] = element.bounds();
  if (dtype == DType::Int32) return std::in_range<int32_t>(low) && std::in_range<int32_t>(high);
  return element.is_constant() || (low > -unbounded && high < unbounded);
}

// Integers wrap around, and symbols do not. No axis is taken to be longer than 2^30, nor two at once very long.
bool cannot_wrap(DType dtype, const Dim& element) {
  constexpr int64_t longest_axis = 1 << 30;
  constexpr int64_t long_axis = 1 << 12;
  if (is_within(dtype, element)) return true;
  const Shape symbols = element.symbols();
  return !symbols.empty() && std::ranges::all_of(symbols, [&](const Dim& longest) {
    return is_within(dtype, element.substitute([&](const Dim& symbol) {
      const auto [low, high] = symbol.bounds();
      return Dim(Symbol{.bounds = {low, std::clamp(symbol == longest ? longest_axis : long_axis, low, high)}});
    }));
  });
}

// Whether the node's result may leave its element type's range, although its operands are within theirs.
bool may_overflow(const Node& node) {
  if (node.is({Op::Cast, Op::CastLike})) return !node.input(0)->producer_if(Op::Shape);
  return node.is({Op::Add, Op::Mul, Op::ReduceProd, Op::ReduceSum, Op::Sub});
}

InferenceFunction inference_of(Op op) {
  static std::once_flag attached;
  std::call_once(attached, [] {
    attach_arithmetic_inference();
    attach_movement_inference();
    attach_sizing_inference();
    attach_layer_inference();
    attach_newest_inference();
    attach_control_flow_inference();
    attach_extension_inference();
    attach_plugin_inference();
    attach_transformer_inference();
    attach_ml_inference();
  });
  const InferenceFunction infer = operator_of(op).infer;
  return infer ? infer : infer_by_default;
}

void derive(Inference& in) {
  inference_of(in.node.op())(in);
  Facts& first = in.results[0];
  if (!first.type.is_static() || !has_tracked_elements(first.type.dtype) || first.elements) return;
  const int64_t count = known(product(known(first.type.shape)).constant());
  if (count > most_elements) return;
  auto elements = infer_elements(in);
  const auto is_representable = [&](const Dim& element) {
    return (!element.is_constant() && !may_overflow(in.node)) || cannot_wrap(first.type.dtype, element);
  };
  if (elements && std::ssize(*elements) == count && std::ranges::all_of(*elements, is_representable)) {
    first.elements = std::move(elements);
  }
}

// Symbols must stay the same from one inference to the next, or no two sizes would ever be seen to be equal.
bool is_worth_keeping(const Dim& old, const Dim& fresh, const Inference& in) {
  if (fresh.is_constant()) return false;
  return old.is_constant() || (in.has_minted(fresh) && old.bounds().high <= fresh.bounds().high);
}

void merge(Facts fresh, const Inference& in, Value& value) {
  const Facts& old = value.facts;
  if (!fresh.type.is_known()) {
    const Type& fallback = old.type.is_known() ? old.type : value.declared;
    fresh.type.dtype = fallback.dtype;
    fresh.type.other = fallback.other;
  }
  if (!fresh.type.shape)
    fresh.type.shape = old.type.shape || !value.trust_declared_type ? old.type.shape : value.declared.shape;
  if (fresh.type.shape && old.type.shape && fresh.type.shape->size() == old.type.shape->size()) {
    for (size_t axis = 0; axis < old.type.shape->size(); ++axis) {
      Dim& dim = (*fresh.type.shape)[axis];
      if (is_worth_keeping((*old.type.shape)[axis], dim, in)) dim = (*old.type.shape)[axis];
    }
  }
  if (!fresh.elements) fresh.elements = old.elements;
  value.facts = std::move(fresh);
}

// Exporters give unequal sizes one name, and runtimes accept that. So each axis gets a symbol of its own.
void assume_input_types(Graph& graph) {
  std::set<Dim, Dim::Less> taken;
  for (Value* input : graph.inputs()) {
    input->facts = {input->declared};
    if (!input->facts.type.shape) continue;
    for (Dim& dim : *input->facts.type.shape) {
      if (!dim.symbol() || taken.insert(dim).second) continue;
      Symbol own = *dim.symbol();
      own.source = input->id();
      dim = Dim(std::move(own));
    }
  }
}

}  // namespace

std::optional<ShapeConflict> infer_node(const Model& model, Node& node) {
  Inference in(model, node);
  std::optional<ShapeConflict> conflict;
  try {
    derive(in);
  } catch (const Inference::Conflict& error) {
    conflict = {&node, error.what()};
  } catch (const Inference::Unknown&) {  // NOLINT(bugprone-empty-catch): what was derived so far stands
  } catch (const DimOverflow&) {         // NOLINT(bugprone-empty-catch)
  }
  const auto inference_differs = [](const Value* value) { return value && value->facts.onnx_inference_differs; };
  const bool differs_upstream =
      std::ranges::any_of(node.inputs(), inference_differs) || std::ranges::any_of(node.captures(), inference_differs);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    Facts& fresh = in.results[i];
    const auto is_impossible = [](const Dim& dim) { return dim.bounds().high < 0; };
    if (fresh.type.shape && std::ranges::any_of(*fresh.type.shape, is_impossible)) {
      conflict = {&node, cat("it would give the shape ", *fresh.type.shape)};
    }
    if (conflict) fresh = {.type = {fresh.type.dtype}, .onnx_inference_differs = true};
    fresh.onnx_inference_differs = fresh.onnx_inference_differs || differs_upstream;
    if (node.output(i)) merge(std::move(fresh), in, *node.output(i));
  }
  return conflict;
}

std::optional<ShapeConflict> infer_graph(const Model& model, Graph& graph) {
  std::optional<ShapeConflict> first_conflict;
  const std::vector<Node*> nodes = graph.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!graph.owner()) report_progress("inferring shapes", i, nodes.size());
    for (Value* output : nodes[i]->outputs()) {
      if (output) output->facts = {};
    }
    auto conflict = infer_node(model, *nodes[i]);
    if (!first_conflict) first_conflict = std::move(conflict);
  }
  return first_conflict;
}

std::optional<ShapeConflict> infer_shapes(Model& model) {
  assume_input_types(model.graph());
  return infer_graph(model, model.graph());
}

}  // namespace onnxcut
