#include "onnxcut/rewrite/rewriter.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <utility>

#include "ir/functions.h"
#include "onnxcut/base/error.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/infer/infer.h"
#include "rewrite/budget.h"
#include "rewrite/common_subexpressions.h"
#include "rewrite/sensitivity.h"

namespace onnxcut {
namespace {

// Whether consumers gain by using `with`: between some outputs and their values, saving must put an Identity anyway.
bool can_bear_names_of(const Value* old, const Value* with) {
  if (!old->is_output()) return true;
  return !with->is_output() && !with->is_input() && &with->graph() == &old->graph();
}

// ONNX Runtime writes the running statistics of a BatchNormalization that trains over the given ones.
bool is_overwritten(const Value* value) {
  return value->rank() == 1 && is_float(value->dtype()) && std::ranges::any_of(value->uses(), [](const Use& use) {
           return use.node->op() == Op::BatchNormalization && use.index > 2 && use.node->outputs().size() > 1;
         });
}

// Before opset 11, ONNX's inference gives a Slice of constant bounds its input's dimension names, and runtimes then
// share buffers of unequal sizes. Declared shapes correct that, but none can be declared inside an unknown operator.
bool misleads_inference(const Node& node, int64_t opset) {
  for (const Node* owner = node.graph().owner(); opset < 11 && owner; owner = owner->graph().owner()) {
    if (!is_standard(owner->op())) return true;
  }
  return false;
}

// Whether no equal value can stand for one of its outputs. A graph's output may need an Identity to take its name, and
// that copies sequences and optionals only from opset 16 on.
bool is_irreplaceable(const Node& node, int64_t opset) {
  return std::ranges::any_of(node.outputs(), [&](const Value* output) {
    if (!output) return false;
    return is_overwritten(output) || (opset < 16 && !output->facts.type.other.empty() && output->is_output());
  });
}

// Finds rules that undo each other: those that still fire after far more rewrites than a graph of this size needs.
// Every rewrite is sound, so the driver can stop these rules anywhere and go on with the others.
class CycleDetector {
 public:
  explicit CycleDetector(size_t nodes) : allowance_(64 * nodes + (1 << 18)) {}

  void count(const std::string& rule, std::set<std::string>& cycling) {
    if (++count_ <= allowance_) return;
    suspects_.insert(rule);
    if (count_ < allowance_ + watched_rewrites) return;
    cycling.merge(suspects_);
    count_ = 0;
  }

 private:
  static constexpr size_t watched_rewrites = 1024;

  size_t allowance_, count_ = 0;
  std::set<std::string> suspects_;
};

// Rewriting keeps facts whose proof it has removed. Saved, they would be missing after a second run. So only static
// shapes stay, which later steps need, and the sizes of outputs, which a second run takes from the file.
void infer_as_a_second_run_would(Model& model) {
  std::vector<std::pair<Value*, Facts>> proven;
  for (const Node* node : model.graph().all_nodes()) {
    for (Value* output : node->outputs()) {
      if (output) proven.emplace_back(output, output->facts);
    }
  }
  if (std::ranges::all_of(proven, [](const auto& entry) { return entry.second.type.is_static(); })) return;
  infer_shapes(model);
  for (const auto& [value, old] : proven) {
    Type& type = value->facts.type;
    if (!type.is_known()) type = {old.type.dtype, {}, old.type.other};
    if (old.type.is_static()) type = old.type;
    if (!value->is_output() || !old.type.shape) continue;
    if (!type.shape) type.shape = old.type.shape;
    for (size_t axis = 0; axis < std::min(type.shape->size(), old.type.shape->size()); ++axis) {
      const Dim& size = (*old.type.shape)[axis];
      if (size.is_constant() && (*type.shape)[axis].depends_on(Origin::Unknown)) (*type.shape)[axis] = size;
    }
  }
}

class Driver final : public Rewriter {
 public:
  Driver(Model& model, const RewriteOptions& options) : Rewriter(model), options_(options) {}

  RewriteReport run(const Rules& rules) {
    model().graph().remove_dead_code();
    merge_constants(model().graph());
    infer_shapes(model());
    // Rules look further than a change is passed on, so a stage ends only with a sweep that finds nothing.
    for (const Stage stage : {Stage::Fold, Stage::Main, Stage::Late}) {
      for (bool is_due = enable(rules, stage) || stage == Stage::Fold; is_due;) is_due = sweep();
    }
    model().graph().remove_dead_code();
    remove_unused_functions(model());
    if (report_.total > 0) infer_as_a_second_run_would(model());
    log_declined();
    return report_;
  }

  Value* constant(Tensor tensor) override {
    if (Value* equal = constants_.find(graph(), tensor)) return equal;
    Value* value = Builder::constant(std::move(tensor));
    constants_.add(value);
    return value;
  }

  void replace(Value* old, Value* with) override {
    if (old == with) return;
    inherit(*old, *with);
    for (const Use use : std::vector(old->uses())) {
      if (use.node != with->producer()) set_input(*use.node, use.index, with);
    }
  }

  void set_input(Node& node, size_t index, Value* value) override {
    Value* old = node.input(index);
    node.set_input(index, node.op() == Op::Return && value ? returnable(node.graph(), value) : value);
    sensitivity_.inherit(old, node.input(index));
    mark_stale(node.op() == Op::Return && node.graph().owner() ? *node.graph().owner() : node);
    lost_consumer(old);
  }

  void touch(Node& node) override {
    sensitivity_.add(node);
    mark_stale(node);
  }

  bool may_grow(int64_t bytes) override {
    const bool fits = budget_.spend(bytes);
    if (!fits) ++report_.over_budget;
    return fits;
  }

  bool may_copy(int64_t bytes) override {
    if (bytes <= largest_copied_weight) return may_grow(bytes);
    ++report_.over_budget;
    return false;
  }

  Sensitivity sensitivity_of(const Value* value) const override { return sensitivity_.of(value); }
  const RewriteOptions& options() const override { return options_; }

 private:
  struct State {
    bool is_queued = false, is_stale = false;
  };

  State& state(const Node& node) {
    if (node.id() >= states_.size()) states_.resize(2 * size_t{node.id()} + 1);
    return states_[node.id()];
  }

  void mark_stale(Node& node) {
    if (node.op() == Op::Return) return;
    state(node).is_stale = true;
    // The next sweep may prove more of a branch's results, or of a loop's state.
    for (const Node* owner = node.graph().owner(); owner; owner = owner->graph().owner()) state(*owner).is_stale = true;
    enqueue(node);
    has_changed_ = true;
  }

  void enqueue(Node& node) {
    if (node.op() != Op::Return && !std::exchange(state(node).is_queued, true)) touched_.push_back(&node);
  }

  // A subgraph returns an outer constant through an Identity, which a second run would fold. So it gets its own copy.
  Value* returnable(Graph& subgraph, Value* value) {
    const Tensor* tensor = value->constant();
    if (!tensor || &value->graph() == &subgraph || !value->graph().encloses(subgraph)) return value;
    if (!may_copy(static_cast<int64_t>(tensor->byte_size()))) return value;
    Graph& before = graph();
    build_in(subgraph);
    Value* copy = constant(*tensor);
    build_in(before);
    return copy;
  }

  void on_added(Node& node) override {
    sensitivity_.add(node);
    enqueue(node);
    added_.push_back(&node);
  }

  void on_declined(std::string reason) override { reason_ = std::move(reason); }

  // The last sweep changed nothing, so its reasons are those that hold for the result.
  void log_declined() const {
    for (const auto& [key, line] : declined_) options_.log(line);
  }

  // Returns whether the stage has any rule.
  bool enable(const Rules& rules, Stage stage) {
    bool any = false;
    for (const Rule& rule : rules) {
      const bool is_allowed = !options_.exact || rule.exactness == Exactness::BitExact;
      if (rule.stage != stage || !is_allowed || options_.skip.contains(rule.name)) continue;
      any = true;
      enabled_.push_back(&rule);
    }
    rules_by_root_.clear();
    return any;
  }

  // Listed on first need, since a rule may register further operators.
  const std::vector<const Rule*>& rules_for(Op op) {
    const auto id = static_cast<size_t>(op);
    if (id >= rules_by_root_.size()) rules_by_root_.resize(id + 1);
    auto& rules = rules_by_root_[id];
    if (!rules) {
      std::ranges::copy_if(enabled_, std::back_inserter(rules.emplace()), [op](const Rule* rule) {
        return rule->roots.empty() || std::ranges::count(rule->roots, op) > 0;
      });
    }
    return *rules;
  }

  void merge_constants(Graph& graph) {
    for (Value* value : graph.initializers()) {
      if (!value->constant() || is_overwritten(value)) continue;
      report_progress("rewriting", 0, 0);
      Value* equal = value->is_output() ? nullptr : constants_.find(graph, *value->constant());
      if (!equal) {
        constants_.add(value);
      } else if (equal != value) {
        value->replace_uses_with(equal);
        graph.remove_initializer(value);
      }
    }
  }

  // Visits every node in order, and after each the ones that its change touched. Returns whether anything changed.
  bool sweep() {
    const std::vector<Node*> nodes = model().graph().all_nodes();
    sensitivity_ = {};
    for (const Node* node : nodes) {
      state(*node).is_queued = true;
      // Inlining a function brings new subgraphs.
      for (Graph* subgraph : node->subgraphs()) merge_constants(*subgraph);
      sensitivity_.add(*node);
    }
    if (!cycles_) cycles_.emplace(nodes.size());
    declined_.clear();
    has_changed_ = false;
    report_.over_budget = 0;
    budget_.update(model());
    for (size_t i = 0; i < nodes.size(); ++i) {
      report_progress("rewriting", i, nodes.size());
      for (touched_ = {nodes[i]}; !touched_.empty();) {
        Node& node = *touched_.front();
        touched_.pop_front();
        state(node).is_queued = false;
        if (!node.is_removed()) visit(node);
      }
    }
    return has_changed_;
  }

  void visit(Node& node) {
    if (!node.is_used()) {
      discard(node);
      return;
    }
    if (std::exchange(state(node).is_stale, false)) infer_again(node);
    if (report_.total >= options_.limit || is_irreplaceable(node, opset()) || misleads_inference(node, opset())) return;
    build_in(node.graph());
    if (node.op() == Op::Identity && node.input(0) && bypass(node, {node.input(0)}, "remove_identity")) return;
    const Node* equal = nodes_.find_or_add(node);
    if (equal && bypass(node, equal->outputs(), "merge_common_subexpressions")) return;
    for (const Rule* rule : rules_for(node.op())) {
      if (!report_.cycling.contains(rule->name) && apply(*rule, node)) return;
    }
  }

  bool apply(const Rule& rule, Node& node) {
    Replacement replacement;
    reason_.clear();
    added_.clear();
    try {
      replacement = rule.apply(node, *this);
    } catch (const DimOverflow&) {
      take_back_added();
      return false;
    }
    build_in(node.graph());
    if (!replacement.matched) {
      take_back_added();
      if (!reason_.empty())
        declined_[{node.id(), rule.name}] = cat(rule.name, " did not fire on ", describe(node), ": ", reason_);
      return false;
    }
    cycles_->count(rule.name, report_.cycling);
    commit(node, replacement.values, rule.name);
    return true;
  }

  // What a rule built before it declined. Discarding that like other dead nodes would requeue the rule's root for ever.
  void take_back_added() {
    for (Node* node : std::views::reverse(added_)) {
      if (!node->is_removed() && !node->is_used()) node->graph().remove(*node);
    }
  }

  // Rewires the node's consumers to equal values. Outputs stay where that would only trade the node for an Identity.
  bool bypass(Node& node, const Values& equals, const std::string& name) {
    if (node.op() != Op::Identity || can_bear_names_of(node.output(), equals[0])) {
      commit(node, equals, name);
      return true;
    }
    for (const Use use : std::vector(node.output()->uses())) {
      if (use.node->op() != Op::Return) set_input(*use.node, use.index, equals[0]);
    }
    return false;
  }

  void commit(Node& node, const Values& values, const std::string& name) {
    ++report_.applied[name];
    has_changed_ = true;
    if (++report_.total == options_.limit) report_.last = cat(name, " on ", describe(node));
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] && node.output(i)) replace(node.output(i), values[i]);
    }
    discard(node);
  }

  // A replacement takes over the name, and whatever was proven of the old value but not yet of the new.
  static void inherit(const Value& old, Value& with) {
    Node* producer = with.producer();
    if (with.name.empty()) {
      with.name = old.name;
      with.info_extra = old.info_extra;
      if (producer && producer->name.empty() && old.producer()) producer->name = old.producer()->name;
    }
    if (!producer || &old.graph() != &with.graph()) return;
    if (!with.facts.type.is_known()) with.facts.type.dtype = old.dtype();
    if (!with.shape() || old.facts.type.is_static()) with.facts.type.shape = old.facts.type.shape;
  }

  void infer_again(Node& node) {
    std::vector<Facts> before;
    for (const Value* output : node.outputs()) before.push_back(output ? output->facts : Facts{});
    infer_node(model(), node);
    for (const Value* output : node.outputs()) {
      if (!output || output->facts == before[output->index()]) continue;
      for (const Use use : output->uses()) touch_consumer(use, output);
    }
  }

  // A change reaches the owners of the subgraphs that see it, too.
  void touch_consumer(const Use& use, const Value* value) {
    mark_stale(*use.node);
    for (const Graph* graph = &use.node->graph(); graph != &value->graph() && graph->owner(); graph = graph->parent()) {
      mark_stale(*graph->owner());
    }
  }

  void lost_consumer(Value* value) {
    if (!value || value->is_removed()) return;
    if (value->uses().size() == 1) enqueue(*value->uses()[0].node);
    if (value->producer() && !value->producer()->is_used()) doomed_.push_back(value->producer());
    if (value->producer() && value->uses().size() <= 1) enqueue(*value->producer());
  }

  // Removes the node if nothing reads it, and all else that has died. That cannot wait, since rules count consumers.
  void discard(Node& dead) {
    for (doomed_.push_back(&dead); !doomed_.empty();) {
      Node& node = *doomed_.back();
      doomed_.pop_back();
      if (node.is_removed() || node.is_used()) continue;
      Values operands = node.captures();
      operands.insert(operands.end(), node.inputs().begin(), node.inputs().end());
      node.graph().remove(node);
      for (Value* value : operands) lost_consumer(value);
    }
  }

  const RewriteOptions& options_;
  SizeBudget budget_;
  RewriteReport report_;
  std::vector<Node*> added_;  // by the rule that is running
  std::vector<const Rule*> enabled_;
  std::vector<std::optional<std::vector<const Rule*>>> rules_by_root_;
  ConstantTable constants_;
  NodeTable nodes_;
  std::vector<State> states_;
  std::deque<Node*> touched_;
  std::vector<Node*> doomed_;
  SensitivityAnalysis sensitivity_;
  std::optional<CycleDetector> cycles_;
  std::string reason_;                                                // why the rule that is being tried has declined
  std::map<std::pair<uint32_t, std::string>, std::string> declined_;  // the log's lines, by node id and rule
  bool has_changed_ = false;
};

}  // namespace

RewriteReport rewrite(Model& model, const Rules& rules, const RewriteOptions& options) {
  return Driver(model, options).run(rules);
}

}  // namespace onnxcut
