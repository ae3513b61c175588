#include "onnxcut/passes/pattern.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/walks.h"
#include "base/messages.h"
#include "edit/graft/graft.h"
#include "edit/pattern/replacement.h"
#include "infer/signature.h"
#include "io/fragment.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/io/verbatim.h"
#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {
namespace {

std::vector<std::string> references_in(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node* node : graph.all_nodes()) {
    for (const Attribute& attribute : node->attributes()) {
      if (const auto* reference = std::get_if<AttributeReference>(&attribute.value)) names.push_back(reference->name);
    }
  }
  return names;
}

void require(const std::string& name, const std::vector<std::string>& names, std::string_view noun) {
  if (std::ranges::count(names, name) == 0)
    throw InputError("the pattern has no ", noun, ' ', quote(name), suggest(name, names));
}

/// ONNX's checker refuses a plugin in the default domain. TensorRT finds it by its type, in any domain.
void give_plugin_a_domain(Node& node, Model& fragment, const Model* host) {
  const OperatorId id = node.operator_id();
  const bool is_call = fragment.function_of(node) || (host && host->function_of(node));
  if (node.op() != Op::Other || !id.domain.empty() || is_call || fragment.opset() > newest_known_opset()) return;
  if (parse_op(id.type) != Op::Other || signature_of(id, fragment.opset()) || !violation(node, fragment).empty())
    return;
  const std::string domain = "trt.plugins";
  node.set_op(OperatorId{domain, id.type});
  if (fragment.opset(domain) == 0) fragment.set_opset(domain, 1);
}

/// The matches of the graph as it stands, less those that lie over an earlier one's root.
std::vector<Match> find_matches(Model& model, const Pattern& pattern, Miss* nearest) {
  std::vector<Match> matches;
  std::unordered_set<const Node*> roots;
  for (Node* node : model.graph().all_nodes()) {
    std::optional<Match> match = pattern.match(model, *node, nearest);
    if (!match || std::ranges::any_of(match->nodes, [&](const Node* inner) { return roots.contains(inner); })) continue;
    roots.insert(node);
    matches.push_back(std::move(*match));
  }
  return matches;
}

}  // namespace

Pattern::Pattern(std::string_view text) : text_(std::make_shared<const Model>(parse_fragment(text, nullptr))) {
  const Graph& graph = text_->graph();
  const std::vector<const Node*> nodes = graph.nodes();
  if (nodes.size() > max_nodes) throw InputError("a pattern may have at most ", max_nodes, " nodes");
  const Values& outputs = graph.outputs();
  const auto is_from_root = [&](const Value* output) {
    return output->producer() && output->producer() == outputs.front()->producer();
  };
  if (outputs.empty() || !std::ranges::all_of(outputs, is_from_root) || root().op() == Op::Constant) {
    throw InputError("all outputs of a pattern must come from one operator");
  }
  const ValueSet used = upstream_of(outputs);
  for (const Node* node : nodes) {
    if (!node->subgraphs().empty()) throw InputError("a pattern cannot hold subgraphs");
    if (std::ranges::none_of(node->outputs(), [&](const Value* output) { return used.contains(output); })) {
      throw InputError(describe(*node), " does not lead to the pattern's outputs");
    }
  }
  Values sources = graph.initializers();
  sources.insert(sources.end(), graph.inputs().begin(), graph.inputs().end());
  for (const Value* source : sources) {
    if (!used.contains(source)) throw InputError("the pattern does not read ", quote(source->name));
  }
}

Pattern& Pattern::where(const std::string& tensor, TensorCondition condition) {
  require(tensor, tensor_names(), "tensor");
  tensor_conditions_.emplace(tensor, std::move(condition));
  return *this;
}

Pattern& Pattern::where_attribute(const std::string& capture, AttributeCondition condition) {
  require(capture, attribute_captures(), "attribute capture");
  attribute_conditions_.emplace(capture, std::move(condition));
  return *this;
}

Pattern& Pattern::ignore_other_attributes() {
  ignores_other_attributes_ = true;
  return *this;
}

Pattern& Pattern::tolerance(double relative) {
  tolerance_ = relative;
  return *this;
}

const Node& Pattern::root() const { return *text_->graph().outputs().front()->producer(); }
const Values& Pattern::outputs() const { return text_->graph().outputs(); }

std::vector<std::string> Pattern::tensor_names() const { return names_of(defined_values(text_->graph())); }

std::vector<std::string> Pattern::attribute_captures() const { return references_in(text_->graph()); }

void check_replacement(const Pattern& pattern, std::string_view replacement) {
  const Model fragment = parse_fragment(replacement, nullptr);
  const Graph& graph = fragment.graph();
  for (const Value* input : graph.inputs()) require(input->name, pattern.tensor_names(), "tensor");
  for (const std::string& name : references_in(graph)) require(name, pattern.attribute_captures(), "attribute capture");
  if (graph.outputs().size() != pattern.outputs().size()) {
    throw InputError("it has ", count_of(graph.outputs().size(), "output"), ", and the pattern ",
                     pattern.outputs().size());
  }
}

Model parse_replacement(std::string_view text, const Model* host) {
  Model fragment = parse_fragment(text, host);
  for (Node* node : fragment.graph().all_nodes()) {
    for (Value* output : node->outputs()) {
      if (output && !is_standard(node->op())) output->trust_declared_type = output->declared.is_known();
    }
    give_plugin_a_domain(*node, fragment, host);
  }
  return fragment;
}

size_t replace_matches(Model& model, const Pattern& pattern, std::string_view replacement, Miss* nearest) {
  check_replacement(pattern, replacement);
  Model fragment = parse_replacement(replacement, &model);
  mark_verbatim(fragment.graph());
  Graft graft(model, std::move(fragment));
  const std::vector<Match> matches = find_matches(model, pattern, nearest);
  std::unordered_map<const Value*, Value*> successors;
  for (const Match& match : matches) {
    Values arguments;
    for (const Value* parameter : graft.parameters()) {
      Value* captured = match.tensors.at(parameter->name);
      arguments.push_back(successors.contains(captured) ? successors[captured] : captured);
    }
    Values old;
    std::vector<std::vector<Use>> consumers;  // taken first, since the replacement may read the old outputs too
    for (const Value* output : pattern.outputs())
      consumers.push_back(old.emplace_back(match.tensors.at(output->name))->uses());
    const Values fresh = graft.copy(match.nodes.front()->graph(), arguments, match.attributes);
    for (size_t i = 0; i < old.size(); ++i) {
      graft.redirect(old[i], fresh[i], consumers[i]);
      successors[old[i]] = fresh[i];
    }
  }
  return matches.size();
}

Rule pattern_rule(std::string name, std::string equation, Pattern pattern,
                  std::function<Replacement(const Match& match, Rewriter& build)> build) {
  const Op root = pattern.root().op();
  return {.name = std::move(name),
          .equation = std::move(equation),
          .roots = {root},
          .apply =
              [pattern = std::move(pattern), build = std::move(build)](Node& node, Rewriter& rewriter) {
                const std::optional<Match> match = pattern.match(rewriter.model(), node);
                return match ? build(*match, rewriter) : no_match;
              },
          .exactness = Exactness::ChangesRounding};
}

}  // namespace onnxcut
