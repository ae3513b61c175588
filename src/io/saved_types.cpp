#include "io/saved_types.h"

#include <algorithm>

#include "io/value_info_proto.h"
#include "io/visible_type.h"

namespace onnxcut {
namespace {

/// We derive no shape for such a value, and the declared one may be what corrects a runtime's inference.
bool depends_on_unknown_operator(const Value& value) {
  for (const Graph* graph = &value.graph(); graph; graph = graph->parent()) {
    if (belongs_to_unknown_operator(*graph)) return true;
  }
  return value.producer() && !is_standard(value.producer()->op());
}

}  // namespace

SavedTypes::SavedTypes(const Graph& main_graph) {
  std::map<std::string, std::vector<Dim>> axes;
  for (const Value* input : main_graph.inputs()) {
    for (const Dim& dim : input->facts.type.shape.value_or(Shape{})) {
      if (!dim.symbol() || !io::is_writable(dim)) continue;
      std::vector<Dim>& named = axes[dim.symbol()->name];
      if (named.empty() || named.front() != dim) named.push_back(dim);
    }
  }
  for (const auto& [name, symbols] : axes) {
    if (symbols.size() == 1) continue;
    size_t number = 0;
    for (const Dim& symbol : symbols) {
      Symbol renamed = *symbol.symbol();
      while (axes.contains(renamed.name)) renamed.name = cat(name, '#', ++number);
      numbered_symbols_[name].emplace(symbol, renamed);
    }
  }
}

bool SavedTypes::has_shared_name(const Dim& dim) const {
  if (numbered_symbols_.empty() || dim.is_constant()) return false;
  return std::ranges::any_of(dim.symbols(),
                             [this](const Dim& symbol) { return numbered_symbols_.contains(symbol.symbol()->name); });
}

Dim SavedTypes::numbered(const Dim& dim) const try {
  if (!has_shared_name(dim)) return dim;
  return dim.substitute([this](const Dim& symbol) {
    const auto shared = numbered_symbols_.find(symbol.symbol()->name);
    if (shared == numbered_symbols_.end()) return symbol;
    return shared->second.contains(symbol) ? shared->second.at(symbol) : Dim(Symbol{});
  });
} catch (const DimOverflow&) {
  return Dim(Symbol{});
}

Type SavedTypes::inner(const Value& value) const {
  Type type = value.facts.type;
  if (!type.is_known()) return value.declared;
  if (value.facts.onnx_inference_differs) {
    type.shape.reset();
  } else if (type.shape) {
    for (Dim& dim : *type.shape) dim = numbered(dim);
  } else if (depends_on_unknown_operator(value) && value.declared.dtype == type.dtype) {
    type.shape = value.declared.shape;
  }
  return type;
}

Type SavedTypes::input(const Graph& graph, size_t index) const {
  const Value& input = *graph.inputs()[index];
  if (!graph.owner() || belongs_to_unknown_operator(graph)) {
    return input.declared.is_known() ? input.declared : input.facts.type;
  }
  // ONNX Runtime makes a Loop's counter and condition with the rank that the body declares.
  const bool is_loop_control = graph.owner()->op() == Op::Loop && index < 2;
  return is_loop_control && input.declared.is_known() && input.declared.shape ? input.declared : inner(input);
}

Dim SavedTypes::output_dim(const Graph& graph, const Dim& derived, const Dim* declared, bool inference_differs) const {
  if (!inference_differs && derived.is_constant()) return derived;
  // Names belong to the interface. Elsewhere, a shared one would say that two unrelated sizes are equal.
  const bool is_interface = !graph.owner();
  if (declared && !declared->is_constant() && io::is_writable(*declared)) {
    if (!has_shared_name(*declared) || (is_interface && declared->symbol())) return *declared;
  }
  if (inference_differs) return Dim(Symbol{});
  if (io::is_writable(derived)) return is_interface && has_shared_name(derived) ? Dim(Symbol{}) : numbered(derived);
  return declared && declared->is_constant() ? *declared : Dim(Symbol{});
}

Type SavedTypes::output(const Graph& graph, size_t index) const {
  const Value& value = *graph.outputs()[index];
  const Type& of_port = graph.ports()[index].declared;
  if (belongs_to_unknown_operator(graph) && of_port.is_known()) return of_port;
  const Type& declared = of_port.is_known() ? of_port : value.declared;
  Type type = value.facts.type;
  if (!type.is_known() || (!type.other.empty() && !declared.other.empty())) return declared;
  if (const auto visible = type_without_iterations(graph, index)) return {type.dtype, visible->shape};
  if (!type.shape) {
    type.shape = declared.shape;
    return type;
  }
  const bool same_rank = declared.shape && declared.shape->size() == type.shape->size();
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    dim = output_dim(graph, dim, same_rank ? &(*declared.shape)[axis] : nullptr, value.facts.onnx_inference_differs);
  }
  return type;
}

bool belongs_to_unknown_operator(const Graph& graph) { return graph.owner() && graph.owner()->op() == Op::Other; }

std::optional<Type> type_without_iterations(const Graph& graph, size_t index) {
  const bool is_loop_result = graph.owner() && graph.owner()->op() == Op::Loop && index > 0;
  const Value* stacked = is_loop_result ? graph.owner()->output(index - 1) : nullptr;
  if (!stacked || (stacked->rank() > 0 && provably_lt(0, stacked->shape()->front()))) return std::nullopt;
  std::optional<Type> visible = io::visible_type(graph.ports()[index]);
  const Shape* derived = graph.outputs()[index]->shape();
  if (!visible || !visible->shape || !derived) return visible;
  // An edit of the inputs' shapes may have outdated it.
  const auto fits = [](const Dim& seen, const Dim& size) {
    return !seen.is_constant() || seen == size || size.depends_on(Origin::Unknown);
  };
  return std::ranges::equal(*visible->shape, *derived, fits) ? visible : std::nullopt;
}

}  // namespace onnxcut
