#include "edit/interface/input_shapes.h"

#include <algorithm>

#include "analysis/size_formula.h"
#include "analysis/walks.h"
#include "base/messages.h"
#include "io/saved_types.h"
#include "onnxcut/base/remedy.h"

namespace onnxcut {
namespace {

std::vector<Dim> named_input_symbols(const Model& model) {
  std::vector<Dim> symbols;
  for (const Value* input : model.graph().inputs()) {
    for (const Dim& dim : input->declared.shape.value_or(Shape{})) {
      if (dim.symbol() && !dim.symbol()->name.empty() && std::ranges::count(symbols, dim) == 0) symbols.push_back(dim);
    }
  }
  return symbols;
}

/// Visits what is declared for every output and inner tensor; `is_trusted` says that it is the user's own word.
void for_each_declared(Model& model, const std::function<void(Type& type, bool is_trusted)>& visit) {
  for (Graph* graph : model.graph().all_graphs()) {
    const bool keeps_interface = belongs_to_unknown_operator(*graph);
    for (size_t i = 0; i < graph->ports().size() && !keeps_interface; ++i)
      visit(graph->port(i).declared, graph->outputs()[i]->trust_declared_type);
    if (graph->owner() && !keeps_interface) {
      for (Value* input : graph->inputs()) visit(input->declared, input->trust_declared_type);
    }
    for (const Node* node : graph->nodes()) {
      for (Value* output : node->outputs()) {
        if (output) visit(output->declared, output->trust_declared_type);
      }
    }
  }
}

}  // namespace

Dim input_symbol(const Model& model, const std::string& name) {
  for (const Dim& dim : named_input_symbols(model)) {
    if (dim.symbol()->name == name) return dim;
  }
  return Dim(Symbol{Origin::Input, name});
}

std::vector<std::string> input_symbol_names(const Model& model) {
  std::vector<std::string> names;
  for (const Dim& dim : named_input_symbols(model)) names.push_back(dim.symbol()->name);
  return names;
}

bool changes_fixed_size(const Type& type, const Shape& shape) {
  const auto allows = [](const Dim& old, const Dim& size) { return !old.is_constant() || old == size; };
  return type.shape && !std::ranges::equal(*type.shape, shape, allows);
}

void set_input_shape(Model& model, Value* input, const Shape& shape) {
  Type& type = input->declared;
  const std::string now = cat(quote(input->name), " is ", printable(to_string(type)));
  if (!type.other.empty()) throw InputError(quote(input->name), " is no tensor, so it has no shape");
  if (type.shape && type.shape->size() != shape.size()) {
    throw InputError(now, ", so it takes ", count_of(type.shape->size(), "size"), ", not ", shape.size());
  }
  if (input->initializer() &&
      constants(shape).value_or(input->initializer()->shape()) != input->initializer()->shape()) {
    throw InputError(now, ", and its default value would not fit another shape");
  }
  if (changes_fixed_size(type, shape)) forget_declared_sizes(model);
  type.shape = shape;
  input->facts = {type};
}

void set_dim(Model& model, const std::string& name, const Dim& size) {
  const std::vector<std::string> names = input_symbol_names(model);
  if (std::ranges::count(names, name) == 0) {
    const std::string reason = "no input has a dimension named " + quote(name);
    if (!names.empty()) throw InputError(reason, suggest(name, names));
    throw Remediable<InputError>(reason, "None has a name, so give the whole shape", remedy::FixInputShapes{});
  }
  const auto substitute = [&](Type& type, bool /*is_trusted*/) {
    if (!type.shape) return;
    for (Dim& dim : *type.shape) {
      dim = dim.substitute([&](const Dim& symbol) { return symbol.symbol()->name == name ? size : symbol; });
    }
  };
  for (Value* input : model.graph().inputs()) substitute(input->declared, true);
  for_each_declared(model, substitute);
}

void derive_named_sizes(Model& model, const std::map<std::string, Dim>& fixed) {
  std::map<std::string, Dim> sizes;
  for (const Dim& symbol : named_input_symbols(model)) sizes.emplace(symbol.symbol()->name, symbol);
  std::map<std::string, Dim> unchanged = sizes;
  for (const auto& [name, size] : fixed) {
    if (sizes.emplace(name, size).second) unchanged.emplace(name, Symbol{});
  }
  std::map<std::string, Dim> renamed;
  const auto derive = [&](Type& type) {
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      Dim& dim = (*type.shape)[axis];
      const std::string name = dim.symbol() ? dim.symbol()->name : "";
      const std::optional<Dim> size = evaluate_size_formula(name, sizes);
      if (!size || size == evaluate_size_formula(name, unchanged)) continue;
      if (provably_lt(*size, 0)) throw InputError("the dimension ", quote(name), " would be ", to_string(*size));
      // An input's axis is a number or one symbol, so what is left of the formula becomes its name.
      const bool is_simple = size->is_constant() || size->symbol();
      dim = is_simple ? *size : renamed.try_emplace(name, Symbol{Origin::Input, to_string(*size)}).first->second;
    }
  };
  Graph& graph = model.graph();
  for (Value* input : graph.inputs()) derive(input->declared);
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    // The name on a merged decoder's output holds for one of its branches only.
    if (!graph.outputs()[i]->producer_if(Op::If)) derive(graph.port(i).declared);
  }
}

void forget_declared_sizes(Model& model) {
  const std::vector<std::string> names = input_symbol_names(model);
  // Any other name is only a label, such as "detections", and claims nothing.
  const auto claims_a_size = [&names](const Dim& dim) {
    return !dim.symbol() || std::ranges::count(names, dim.symbol()->name) > 0;
  };
  for_each_declared(model, [&](Type& type, bool is_trusted) {
    if (is_trusted || !type.shape) return;
    for (Dim& dim : *type.shape) {
      if (claims_a_size(dim)) dim = Dim(Symbol{});
    }
  });
}

Values overridable_inputs(const Model& model) {
  Values inputs;
  if (model.ir_version >= 4)
    std::ranges::copy_if(model.graph().inputs(), std::back_inserter(inputs), std::not_fn(is_fed));
  return inputs;
}

size_t freeze_inputs(Model& model) {
  Values inputs = model.graph().inputs();
  const size_t count = std::erase_if(inputs, std::not_fn(is_fed));
  model.graph().set_inputs(inputs);
  return count;
}

}  // namespace onnxcut
