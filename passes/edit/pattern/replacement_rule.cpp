// A rule of the simplifier whose replacement is ONNX text.
#include <algorithm>
#include <unordered_map>

#include "base/messages.h"
#include "cut/cut.h"
#include "edit/pattern/replacement.h"
#include "infer/signature.h"
#include "io/fragment.h"
#include "ir/clone.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/io/verbatim.h"
#include "onnxcut/rewrite/rewriter.h"
#include "opset/opset.h"

namespace onnxcut {
namespace {

class TextRule {
 public:
  TextRule(Pattern pattern, std::string replacement)
      : pattern_(std::move(pattern)), replacement_(std::move(replacement)) {}

  Replacement apply(Node& root, Rewriter& build) {
    Miss nearest;
    const std::optional<Match> match = pattern_.match(build.model(), root, build.options().log ? &nearest : nullptr);
    if (!match) return nearest.reason.empty() ? nullptr : build.decline("it missed ", nearest.reason);
    if (std::ranges::any_of(match->nodes, [](const Node* node) { return is_verbatim(*node); }))
      return build.decline("an earlier edit wrote these nodes, which stay as they are");
    if (is_own_work(*match)) return no_match;
    count_firing(root, build.model());

    const Values results = build_replacement(*match, build);
    Values by_output(root.outputs().size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Value& old = *match->tensors.at(pattern_.outputs()[i]->name);
      carry_type_over(old, *results[i]);
      by_output[old.index()] = results[i];
    }
    return by_output;
  }

 private:
  /// A replacement that fits its own pattern would otherwise be replaced for ever.
  bool is_own_work(const Match& match) const {
    const auto origin_of = [this](const Node* node) {
      const auto found = replaced_roots_.find(node);
      return found == replaced_roots_.end() ? nullptr : found->second;
    };
    const Node* origin = origin_of(match.nodes.front());
    return origin && std::ranges::all_of(match.nodes, [&](const Node* node) { return origin_of(node) == origin; });
  }

  /// The driver would stop a cycle too, but much later, and keep whatever the rule had piled up by then.
  void count_firing(const Node& root, const Model& model) {
    if (firings_ == 0) most_firings_ = 10'000 + 16 * model.graph().all_nodes().size();
    if (++firings_ <= most_firings_) return;
    throw RequestError("it keeps firing, last on ", describe(root),
                       ", since other rules bring its pattern back; skip those, or use the step 'rewrite'");
  }

  /// The opset cannot change under the other rules, so it is the replacement that adapts.
  Model& fragment_for(Model& host) {
    if (!fragment_ || fragment_->opset() != host.opset()) {
      fragment_ = parse_replacement(replacement_, &host);
      if (fragment_->opset() > host.opset()) {
        throw Remediable<RequestError>(
            cat("its replacement is in opset ", fragment_->opset(), ", and the model in ", host.opset()),
            "Convert the model", remedy::ConvertOpset{fragment_->opset()});
      }
      if (fragment_->opset() < host.opset()) convert_opset(*fragment_, host.opset());
    }
    for (const auto& [domain, version] : fragment_->opsets) {
      if (host.opset(domain) == 0) host.set_opset(domain, version);
    }
    return *fragment_;
  }

  Values build_replacement(const Match& match, Rewriter& build) {
    Model& fragment = fragment_for(build.model());
    Cloner cloner;
    for (const Value* input : fragment.graph().inputs()) cloner.bind(input, match.tensors.at(input->name));
    for (const Value* constant : fragment.graph().initializers()) {
      if (constant->constant()) cloner.bind(constant, build.constant(*constant->constant()));
    }
    const Function no_defaults;
    cloner.bind_attributes(fragment.new_graph().add_node(Op::Identity, {}, match.attributes), no_defaults);
    for (const Node* node : fragment.graph().nodes()) {
      Node& copy = cloner.clone(*node, build.graph());
      check(copy, *match.nodes.front(), build.model());
      replaced_roots_[&copy] = match.nodes.front();
      build.touch(copy);
    }
    Values results = fragment.graph().outputs();
    for (Value*& result : results) result = cloner.copy_of(result);
    return results;
  }

  /// Infers the new node, whose outputs lose their names so that they can take over the old ones.
  static void check(Node& copy, const Node& root, const Model& model) {
    for (Value* output : copy.outputs()) {
      if (!output) continue;
      output->name.clear();
      output->facts = {};
      if (!output->trust_declared_type) output->declared = {};
    }
    const std::optional<ShapeConflict> conflict = infer_node(model, copy);
    std::string fault = violation(copy, model);
    if (fault.empty() && conflict) fault = conflict->reason;
    if (fault.empty()) return;
    throw RequestError("its ", printable(copy.op_type()), " would not be valid in place of ", describe(root), ": ",
                       fault);
  }

  static void carry_type_over(const Value& old, Value& fresh) {
    if (!may_fit(old.facts.type, fresh.facts.type)) {
      throw RequestError("it would turn ", quote(old.name), " from ", printable(to_string(old.facts.type)), " into ",
                         printable(to_string(fresh.facts.type)),
                         "; a rule must keep results, so use the step 'rewrite' for this");
    }
    // A rule keeps results, so that is the type of a custom operator's output.
    if (fresh.shape() || !fresh.name.empty() || !fresh.producer() || is_standard(fresh.producer()->op())) return;
    fresh.declared = old.facts.type;
    fresh.trust_declared_type = true;
  }

  Pattern pattern_;
  std::string replacement_;
  std::optional<Model> fragment_;
  size_t firings_ = 0, most_firings_ = 0;
  std::unordered_map<const Node*, const Node*> replaced_roots_;  // for each node that this rule has built
};

}  // namespace

Rule replacement_rule(const std::string& name, const Pattern& pattern, const std::string& replacement) {
  check_replacement(pattern, replacement);
  const Model fragment = parse_fragment(replacement, nullptr);
  if (!fragment.functions.empty()) throw InputError("a rule's replacement cannot define functions");
  for (const Value* input : fragment.graph().inputs()) {
    if (std::ranges::count(pattern.outputs(), input->name, &Value::name) > 0)
      throw InputError("a rule's replacement cannot read ", quote(input->name), ", which it replaces");
    if (input->declared.is_known())
      throw InputError("declare the type of ", quote(input->name), " in the pattern, and not in the replacement");
  }
  const auto rule = std::make_shared<TextRule>(pattern, replacement);
  return {
      .name = name,
      .roots = {pattern.root().op()},
      .apply = [rule, place = "the rule " + quote(name)](
                   Node& root, Rewriter& build) { return in_place(place, [&] { return rule->apply(root, build); }); },
      .exactness = Exactness::ChangesRounding,
      // The first stage, so that it also sees the nodes as the user did, before other rules have changed them.
      .stage = Stage::Fold};
}

}  // namespace onnxcut
