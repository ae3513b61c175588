// Replaces operators that an older opset lacks by simpler ones.
#include <algorithm>

#include "eval/evaluate.h"
#include "ir/builtin_operators.h"
#include "ir/clone.h"
#include "ir/functions.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "opset/decompose/decompose.h"
#include "opset/expand.h"
#include "opset/opset.h"
#include "opset/schema.h"

namespace onnxcut {
namespace {

// Older operators such as Relu and ReduceL2 got their definitions in this opset.
constexpr int64_t first_opset_with_most_definitions = 18;

// Definitions compute their axes and bounds from attributes, and older opsets need them as constants.
Value* folded(Node& node, Builder& build) {
  using enum Op;
  if (node.is({Cast, CastLike}) && is_plain(node.output()->dtype()) &&
      node.output()->dtype() == node.input(0)->dtype()) {
    return node.input(0);
  }
  if (node.op() == CastLike && is_plain(node.output()->dtype())) {
    Value* cast = build.cast(node.input(0), node.output()->dtype());
    Value* constant = folded(*cast->producer(), build);
    return constant ? constant : cast;
  }
  if (node.op() == Where && is_integer(node.output()->dtype()) && bit_width(node.output()->dtype()) < 32)
    return build.where(node.input(0), node.input(1), node.input(2));
  const auto is_constant = [](const Value* input) { return !input || input->constant(); };
  const auto sizes = node.outputs().size() == 1 && node.output() ? node.output()->sizes() : std::nullopt;
  if (!sizes || element_count(*sizes) > 64) return nullptr;
  if (node.op() == Constant) return tensor_of(node) ? build.constant(*tensor_of(node)) : nullptr;
  if (const auto numbers = known_ints(node.output())) {
    return build.constant(Tensor::from_ints(node.output()->dtype(), *sizes, *numbers));
  }
  if (!is_deterministic(node) || !node.subgraphs().empty() || !std::ranges::all_of(node.inputs(), is_constant)) {
    return nullptr;
  }
  const auto results = evaluate(build.model(), node);
  return results ? build.constant(results->front()) : nullptr;
}

// Definitions also branch on what is known by now, and the branch not taken may not fit the shapes.
void copy_folding(const Graph& body, Cloner& cloner, Builder& build) {
  for (const Node* step : body.nodes()) {
    if (const auto condition = step->op() == Op::If ? known_ints(cloner.copy_of(step->input(0))) : std::nullopt) {
      const Graph& branch = *step->get_graph(condition->at(0) != 0 ? "then_branch" : "else_branch");
      copy_folding(branch, cloner, build);
      for (const Value* output : step->outputs())
        cloner.bind(output, cloner.copy_of(branch.outputs()[output->index()]));
      continue;
    }
    Node& copy = cloner.clone(*step, build.graph());
    for (Value* output : copy.outputs()) {
      if (output) output->name.clear();
    }
    infer_node(build.model(), copy);
    if (Value* equal = folded(copy, build)) {
      cloner.bind(step->output(), equal);
      build.graph().remove(copy);
    }
  }
}

Values by_definition(const Node& node, const Function& definition, Builder& build) {
  const Values& parameters = definition.body->inputs();
  Cloner cloner;
  cloner.bind_attributes(node, definition);
  for (size_t i = 0; i < parameters.size(); ++i) cloner.bind(parameters[i], node.input(i));
  copy_folding(*definition.body, cloner, build);
  Values results = definition.body->outputs();
  for (Value*& result : results) result = cloner.copy_of(result);
  return results;
}

// Takes a model of this one node up to the opset that defines it, and the expansion back down.
Values by_later_definition(const Node& node, Builder& build) try {
  Model single;
  single.set_opset({}, build.opset());
  Cloner there, back;
  for (Value* input : node.inputs()) {
    if (!input || there.copy_of(input) != input) continue;
    Value* copy = input->constant() ? single.graph().add_initializer(*input->constant())
                                    : single.graph().add_input({}, input->facts.type);
    there.bind(input, copy);
    back.bind(copy, input);
  }
  for (Value* output : there.clone(node, single.graph()).outputs()) {
    if (output) single.graph().add_output(output);
  }
  convert_opset(single, first_opset_with_most_definitions);
  Builder inside(single);
  for (Node* converted : single.graph().nodes()) {
    if (converted->op() == node.op()) expand(*converted, inside);
  }
  convert_opset(single, build.opset());

  for (Value* constant : single.graph().initializers()) {
    if (back.copy_of(constant) == constant) back.bind(constant, build.constant(*constant->constant()));
  }
  for (const Node* step : single.graph().nodes()) {
    for (Value* output : step->outputs()) {
      if (output) output->facts = {};
    }
  }
  copy_folding(single.graph(), back, build);
  Values results = node.outputs();
  auto next = single.graph().outputs().begin();
  for (Value*& result : results) result = result ? back.copy_of(*next++) : nullptr;
  return results;
} catch (const RequestError&) {
  throw Refusal("its definition needs opset ", first_opset_with_most_definitions);
}

bool has_later_definition(const Node& node, int64_t opset) {
  return opset >= oldest_target_opset && opset < first_opset_with_most_definitions &&
         definition_of(node, first_opset_with_most_definitions);
}

Values runtime_layer_norm(const Node& node, Builder& build) {
  if (!node.input(0) || !node.input(1)) throw Refusal("it lacks an input");
  const auto is_used = [](const Value* output) { return output && !output->uses().empty(); };
  if (is_used(node.output(1)) || is_used(node.output(2))) throw Refusal("its statistics outputs are not supported");
  return decompose::layer_norm(build.node(Op::LayerNormalization, node.inputs(), node.attributes()), build);
}

}  // namespace

bool is_runtime_layer_norm(const Node& node, int64_t opset) {
  return node.op() == Op::Other && opset < first_opset(Op::LayerNormalization) &&
         node.operator_id() == OperatorId{"", "LayerNormalization", ""};
}

Values expansion_of(const Node& node, Builder& build) {
  if (is_runtime_layer_norm(node, build.opset()) && !build.model().function_of(node))
    return runtime_layer_norm(node, build);
  if (const auto* decomposition = decompose::decomposition_of(node.op())) return decomposition->apply(node, build);
  if (node.op() == Op::MeanVarianceNormalization) return {decompose::mean_variance_norm(node, build)};
  if (const auto definition = definition_of(node, build.opset()))
    return by_definition(node, definition->functions.front(), build);
  if (has_later_definition(node, build.opset())) return by_later_definition(node, build);
  throw Refusal("that opset has no such operator");
}

bool has_definition(const Node& node, int64_t opset) {
  if (is_runtime_layer_norm(node, opset)) return true;
  return is_standard(node.op()) && (definition_of(node, opset) || has_later_definition(node, opset));
}

void expand(Node& node, Builder& build) {
  const Values results = expansion_of(node, build);
  if (Node* last = results.front()->producer(); last && last->id() > node.id()) {
    last->name = node.name;
    last->extra = node.extra;
  }
  replace_node(node, results);
}

}  // namespace onnxcut
