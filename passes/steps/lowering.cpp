// Steps that apply the lowerings that the user names, without a target.
#include "lowering/lowering.h"

#include <algorithm>

#include "base/messages.h"
#include "batch/isolate.h"
#include "batch/vectorize.h"
#include "fold/fold.h"
#include "functions/inline.h"
#include "legalize/format.h"
#include "lowering/plugins/plugins.h"
#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/io/verbatim.h"
#include "opset/expand.h"
#include "opset/newest_forms.h"
#include "opset/opset.h"
#include "steps/steps.h"
#include "steps/support/describe.h"
#include "steps/support/operator_names.h"
#include "tail/standard.h"

namespace onnxcut {
namespace {

using lowering::has_static_inputs;
using lowering::Lowering;

std::vector<Node*> nodes_where(Model& model, const std::function<bool(const Node&)>& test) {
  std::vector<Node*> nodes = model.graph().all_nodes();
  std::erase_if(nodes, [&](const Node* node) { return !test(*node); });
  return nodes;
}

uint32_t newest_node_id(const Model& model) {
  uint32_t newest = 0;
  for (const Node* node : model.graph().all_nodes()) newest = std::max(newest, node->id());
  return newest;
}

/// Tells the nodes that a step adds from those that it found. Only the former are folded, and marked as verbatim.
class NewNodes {
 public:
  explicit NewNodes(const Model& model) : newest_old_(newest_node_id(model)) {}

  Rules folding() const {
    Rules rules = folding_rules();
    for (Rule& rule : rules) {
      rule.apply = [apply = std::move(rule.apply), newest_old = newest_old_](Node& node, Rewriter& build) {
        return node.id() > newest_old ? apply(node, build) : no_match;
      };
    }
    return rules;
  }

  void mark(Model& model) const {
    for (Node* node : nodes_where(model, [this](const Node& each) { return each.id() > newest_old_; }))
      mark_verbatim(*node);
  }

 private:
  uint32_t newest_old_;
};

/// The lowerings that remove an operator, in order of preference.
std::vector<const Lowering*> operator_lowerings() {
  std::vector<const Lowering*> rows;
  for (const Lowering& row : lowering::lowerings()) {
    if (std::ranges::count(row.removes, lowering::Constraint::Operator) > 0) rows.push_back(&row);
  }
  return rows;
}

/// The `lower` step on one model.
class LowerStep {
 public:
  LowerStep(const std::vector<std::string>& names, StepContext& context)
      : context_(context), model_(context.model()), names_(names, model_) {}

  void run() {
    inline_chosen_functions();
    infer_shapes(model_);
    const size_t count = nodes_where(model_, [this](const Node& node) {
                           return names_.contains(node) || (names_.wants_focus() && lowering::is_focus(node));
                         }).size();
    if (count == 0)
      return context_.note(inlined_ > 0 ? cat("Inlined ", count_of(inlined_, "call"), '.') : "Found nothing to lower.");
    const int64_t opset = model_.opset();
    const bool is_too_old = opset < legalization::oldest_opset;
    if (is_too_old) convert_opset(model_, legalization::oldest_opset);
    const NewNodes added(model_);
    run_rounds(added);
    if (batch::give_fixed_sizes(model_, waiting_for_fixed_sizes())) {
      context_.rewrite(folding_rules());
      run_rounds(added);
      batch::vectorize(model_);
    }
    added.mark(model_);
    if (is_too_old) convert_opset(model_, std::max(opset, oldest_target_opset));
    if (const std::vector<Node*> left = chosen_nodes(); !left.empty()) refuse(left);
    context_.note(cat("Lowered ", count_of(count, "node"), '.'));
  }

 private:
  std::vector<Node*> chosen_nodes() const {
    return nodes_where(model_, [this](const Node& node) { return names_.contains(node); });
  }

  std::vector<Node*> waiting_for_fixed_sizes() const {
    return nodes_where(model_, [this](const Node& node) {
      const auto needs_them = [&node](const Lowering* row) {
        return !row->takes_symbolic_sizes && std::ranges::count(row->from, node.op()) > 0;
      };
      return names_.contains(node) && !has_static_inputs(node) &&
             (lowering::plugin_needs_fixed_shapes(node, model_.opset()) ||
              std::ranges::any_of(operator_lowerings(), needs_them));
    });
  }

  /// The body of a local function is its lowering, and a chosen node can be lowered only outside one.
  void inline_chosen_functions() {
    const auto is_chosen = [this](const Node* node) { return names_.contains(*node); };
    const bool hides_any = std::ranges::any_of(model_.functions, [&](const Function& function) {
      return std::ranges::any_of(function.body->all_nodes(), is_chosen);
    });
    inlined_ =
        inline_functions(model_, [&](const Function& function) { return hides_any || names_.contains(function.id); });
  }

  /// What one round emits may be chosen too. Two lowerings may also undo each other, so the rounds are counted.
  void run_rounds(const NewNodes& added) {
    constexpr int most_rounds = 6;
    for (int round = 0; round < most_rounds && (round == 0 || !chosen_nodes().empty()); ++round) {
      if (!run_round(added)) break;
    }
  }

  /// Returns whether any node was lowered.
  bool run_round(const NewNodes& added) {
    bool has_lowered = false;
    const auto rule = [&, newest = newest_node_id(model_)](const std::string& name, std::vector<Op> roots, auto apply) {
      const auto on_chosen = [this, &has_lowered, newest, apply](Node& node, Rewriter& build) {
        Replacement replacement = node.id() <= newest && names_.contains(node) ? apply(node, build) : no_match;
        has_lowered |= replacement.matched;
        return replacement;
      };
      return Rule{name, {}, std::move(roots), on_chosen, Exactness::BitExact, Stage::Late};
    };
    Rules rules = added.folding();
    if (names_.wants_focus()) rules.push_back({"lower_focus", {}, {Op::Concat}, lowering::lower_focus});
    // Lowerings know the operators as they were before their newest modes.
    if (model_.opset() > opset_before_newest_forms) rules.push_back(rule("lower_newest_form", {}, newest_form));
    for (const Lowering* row : operator_lowerings()) {
      rules.push_back(rule(row->name, row->from, [row](Node& node, Rewriter& build) {
        const bool suits = row->from.empty() || row->takes_symbolic_sizes || has_static_inputs(node);
        return suits ? row->apply(node, build, {.allows_loops = true}) : no_match;
      }));
    }
    RewriteOptions options = context_.rewrite_options();
    declined_.clear();
    options.log = [this, log = options.log](const std::string& line) {
      declined_.push_back(line);
      if (log) log(line);
    };
    context_.rewrite(rules, options);
    if (tail::lower_to_standard_operators(model_)) infer_shapes(model_);
    return has_lowered;
  }

  static Replacement newest_form(Node& node, Rewriter& build) try {
    replace_newest_form(node, build, opset_before_newest_forms);
    return node.is_removed() ? edited : no_match;
  } catch (const Refusal& refusal) {
    return build.decline(refusal.what());
  }

  [[noreturn]] static void refuse_free_sizes(const std::string& subject) {
    throw Remediable<RequestError>(subject + "its inputs must have fixed shapes", "To fix those of the model's inputs",
                                   remedy::FixInputShapes{});
  }

  [[noreturn]] void refuse(const std::vector<Node*>& left) const {
    const Node& node = *left.front();
    const std::string subject = cat("cannot lower ", describe_some(left), ": ");
    if (lowering::plugin_needs_fixed_shapes(node, model_.opset())) refuse_free_sizes(subject);
    const std::string mark = cat(" on ", describe(node), ": ");
    for (const std::string& line : declined_) {
      if (const size_t at = line.find(mark); at != std::string::npos && !line.starts_with("fold"))
        throw RequestError(subject, line.substr(at + mark.size()));
    }
    std::string tried;
    for (const Lowering* row : operator_lowerings()) {
      if (std::ranges::count(row->from, node.op()) == 0) continue;
      if (!row->takes_symbolic_sizes && !has_static_inputs(node)) refuse_free_sizes(subject);
      tried += cat("\n  ", row->name, ": ", row->description);
    }
    if (node.op() == Op::NonMaxSuppression)
      throw RequestError(subject, "only a target without this operator lowers it, since its results need a fixed size");
    if (tried.empty())
      throw RequestError(subject, "there is no lowering for this operator, and ONNX defines it by no function");
    throw RequestError(subject,
                       "these lowerings do not apply to it, or are undone by lowering the other operators:", tried);
  }

  StepContext& context_;
  Model& model_;
  OperatorNames names_;
  size_t inlined_ = 0;
  std::vector<std::string> declined_;  // the last round's log
};

void run_limit_rank(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  const int64_t most = arguments.integer("rank");
  const auto exceeds = [most](const Node& node) {
    const auto is_high = [most](const Value* value) { return value && value->rank() > most; };
    return std::ranges::any_of(node.inputs(), is_high) || std::ranges::any_of(node.outputs(), is_high);
  };
  inline_functions(model);
  const NewNodes added(model);
  Rules rules = added.folding();
  rules.push_back({"limit_rank", {}, {}, [&](Node& node, Rewriter& build) {
                     return exceeds(node) ? lowering::limit_rank(node, build, {.max_rank = most}) : no_match;
                   }});
  context.rewrite(rules);
  added.mark(model);
  std::vector<Node*> left = nodes_where(model, exceeds);
  if (left.empty()) return;
  // A Reshape is high only because of its neighbour.
  std::ranges::stable_partition(left, [](const Node* node) { return node->op() != Op::Reshape; });
  const std::string reason = cat("cannot lower ", describe_some(left), " to rank ", most);
  if (arguments.flag("allow_unsupported")) return context.note(reason + '.');
  std::vector<Remedy> remedies = {{"To write the model anyway", remedy::AllowUnsupported{}}};
  if (!has_static_inputs(*left.front()))
    remedies.insert(remedies.begin(), {"To fix the shapes of inputs", remedy::FixInputShapes{}});
  throw Remediable<RequestError>(reason, remedies);
}

}  // namespace

Steps lowering_steps() {
  return {
      {.name = "lower",
       .summary = "Decompose operators into simpler ones, for a converter that lacks them",
       .details = "onnxcut simplifies before this step and not after it. It fails if a node of these operators is "
                  "left. See [lowering.md](lowering.md).",
       .parameters = {{.name = "ops",
                       .kind = Kind::Texts,
                       .description = "Each a type, DOMAIN.TYPE, re:PATTERN, or Focus.",
                       .required = true}},
       .example = R"({"step": "lower", "ops": ["Einsum", "re:Normalization$"]})",
       .effect = Effect::KeepsResults,
       .run = [](const Arguments& arguments,
                 StepContext& context) { LowerStep(arguments.texts("ops"), context).run(); },
       .infers = true,
       .phase = Phase::Legalize},
      {.name = "limit_rank",
       .summary = "Compute window partitions, channel shuffles and the like at a lower rank",
       .details = "onnxcut simplifies before this step and not after it. Inputs and outputs keep their shapes. See "
                  "[lowering.md](lowering.md#rank).",
       .parameters =
           {{.name = "rank", .kind = Kind::Integer, .description = "The highest rank.", .fallback = 4, .minimum = 1},
            {.name = "allow_unsupported",
             .kind = Kind::Flag,
             .description = "Goes on even if nodes of a higher rank are left.",
             .fallback = false}},
       .example = R"({"step": "limit_rank", "rank": 4})",
       .effect = Effect::KeepsResults,
       .run = run_limit_rank,
       .infers = true,
       .phase = Phase::Legalize}};
}

}  // namespace onnxcut
