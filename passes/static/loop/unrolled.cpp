// Loops that may stop early, or whose iterations depend on each other. Each iteration runs as if none before it had
// stopped the loop, so a counter stays a known number, and only the results are chosen by where it did stop.
#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/infer/inference.h"
#include "static/chooser.h"
#include "static/loop/loop.h"
#include "static/loop/termination.h"

namespace onnxcut {
namespace {

class Unroller {
 public:
  Unroller(Padder& padder, const Node& node)
      : padder_(padder), node_(node), loop_(iteration_of(node, padder.opset()).value()), nodes_(loop_.body.nodes()) {}

  Lowered run() {
    const int64_t proven = std::min(most_iterations(), iterations_needed());
    const int64_t by_detections = gives_detections() ? padder_.options.max_detections.value_or(unbounded) : unbounded;
    const int64_t asked = runs_every_iteration(node_) ? unbounded : padder_.options.max_iterations.value_or(unbounded);
    Values carried(node_.inputs().begin() + 2, node_.inputs().end());
    Value* running = may_run(nullptr, node_.input(1));
    padder_.bind_constants(loop_.body);
    // The user's limits spare a loop that only counts, such as one over the images.
    while (running && std::ssize(copies_) < (running->constant() ? proven : std::min({proven, by_detections, asked}))) {
      copies_.push_back({running, run_body(carried)});
      carried.assign(loop_.body.outputs().begin() + 1, loop_.body.outputs().begin() + 1 + std::ssize(carried));
      running = may_run(running, loop_.body.outputs()[0]);
    }
    const Axis iterations = iteration_axis();
    Lowered results;
    for (size_t i = 0; i < node_.outputs().size(); ++i)
      results.push_back(is_used(i) ? result(i, iterations) : Padded());
    if (!running || std::ssize(copies_) >= proven) return results;
    if (asked < by_detections) padder_.overflows.push_back(running);
    for (const Padded& list : results) {
      if (asked >= by_detections && list.rank() > 0)
        padder_.truncations.push_back({list.axes[0].rows, running, nodes_after(node_)});
    }
    return results;
  }

 private:
  /// One unrolled iteration.
  struct BodyCopy {
    Value* runs;      ///< bool scalar: whether the original gets this far.
    Lowered results;  ///< The body's, for each output of the loop.
    std::optional<Chooser> chooser;
  };

  bool is_used(size_t output) const { return node_.output(output) && !node_.output(output)->uses().empty(); }

  /// What each iteration adds to the end of this state; null if it does anything else to it.
  Value* appended_to(size_t state) const {
    const Node* concat = loop_.result(state)->producer_if(Op::Concat);
    const bool appends = concat && concat->inputs().size() == 2 && concat->input(0) == loop_.state(state);
    Value* piece = appends && axis_of(*concat) == 0 ? concat->input(1) : nullptr;
    return piece && piece->sizes() && piece->rank() == loop_.state(state)->rank() ? piece : nullptr;
  }

  /// Whether `value` is the list with more rows at its end, or else the list itself after a `break`.
  bool extends(const Value* value, const Value* list) const {
    const Node* node = value->producer();
    if (!node || node->op() != Op::If)
      return node && node->op() == Op::Concat && node->input(0) == list && axis_of(*node) == 0;
    const Value* yes = returned(*node->get_graph("then_branch"), value->index());
    const Value* no = returned(*node->get_graph("else_branch"), value->index());
    return (yes == list || no == list) && extends(yes == list ? no : yes, list) &&
           upstream_of({loop_.body.outputs()[0]}).contains(node->input(0));
  }

  /// As soft-NMS does, in place of the last NMS: each iteration adds to the lists that are read.
  bool gives_detections() const {
    for (size_t i = 0; i < loop_.states; ++i) {
      if (is_used(i) && !extends(loop_.result(i), loop_.state(i))) return false;
    }
    return !runs_every_iteration(node_) && !node_.graph().owner() && !is_sorted_later(node_);
  }

  /// Where each iteration adds a row to the lists, and only their first rows are read.
  int64_t iterations_needed() const {
    for (size_t i = 0; i < loop_.states; ++i) {
      if (is_used(i) && !(pieces_[i] && size_of(pieces_[i], 0) > 0)) return unbounded;
    }
    int64_t most = 1;
    for (const Value* output : node_.outputs()) most = std::max(most, rows_needed(output, 0));
    return most;
  }

  int64_t most_iterations() {
    const int64_t trips = node_.input(0) ? std::min(padder_.resolve(size_at(*node_.input(0), 0)).bounds().high,
                                                    bound_of(range_of(padder_.operand(node_, 0)).high))
                                         : unbounded;
    return std::min(trips, iterations_until_it_stops(loop_));
  }

  /// Whether the next iteration runs, as a bool scalar; null where it never does.
  Value* may_run(Value* running, Value* condition) {
    Value* goes_on = condition ? padder_.materialize(padder_.padded(condition)) : nullptr;
    if (known_ints(condition) == Ints{0} || known_ints(goes_on) == Ints{0}) return nullptr;
    const auto require = [&](Value* flag) {
      flag = padder_.reshape(flag, {});
      running = running && !running->constant() ? padder_.op(Op::And, {running, flag}) : flag;
    };
    if (condition && known_ints(condition) != Ints{1}) require(goes_on);
    if (const auto trips = known_ints(node_.input(0))) {
      if (std::ssize(copies_) >= trips->at(0)) return nullptr;
    } else if (node_.input(0)) {
      require(padder_.with(Op::Greater, padder_.operand(node_, 0), static_cast<double>(copies_.size())));
    }
    return running ? running : padder_.scalar(DType::Bool, 1);
  }

  void check_size() {
    padder_.unrolled_nodes += std::ssize(nodes_);
    if (std::ssize(copies_) < most_unrolled_iterations && padder_.unrolled_nodes <= most_unrolled_nodes) return;
    const std::string reason = cat("nothing in the graph ends it within ", most_unrolled_iterations, " iterations and ",
                                   most_unrolled_nodes, " nodes");
    if (runs_every_iteration(node_)) throw Unsupported(reason);
    const int64_t example = std::max<int64_t>(padder_.options.max_iterations.value_or(128) / 4, 1);
    throw Remediable<RequestError>(cat(describe(node_), " cannot be made static: ", reason),
                                   "Limit its iterations; the output 'overflow' then says where they did not suffice",
                                   remedy::SetParameter{"max_iterations", cat(example)});
  }

  void bind_number(Value* parameter, int64_t number) {
    parameter->facts.elements = {number};
    padder_.bind(
        parameter,
        Padder::whole(padder_.constant(Tensor::from_ints(parameter->dtype(), parameter->sizes().value(), {number}))));
  }

  /// Infers the body again for this iteration's states, and lowers it.
  Lowered run_body(const Values& carried) {
    check_size();
    std::vector<std::pair<Facts, Padded>> states;
    for (Value* value : carried) {
      states.emplace_back(value->facts, padder_.padded(value));
      const auto numbers =
          value->constant() && value->constant()->size() <= most_elements ? known_ints(value) : std::nullopt;
      if (numbers) states.back().first.elements = to_dims(*numbers);
    }
    bind_number(loop_.body.inputs()[0], std::ssize(copies_));
    bind_number(loop_.body.inputs()[1], 1);
    for (size_t i = 0; i < states.size(); ++i) {
      loop_.state(i)->facts = states[i].first;
      padder_.bind(loop_.state(i), states[i].second);
    }
    for (Node* inner : nodes_) {
      for (Value* output : results_of(*inner)) output->facts = {};
      infer_node(padder_.model(), *inner);
      padder_.lower_speculatively(*inner);
    }
    Lowered results;
    for (size_t i = 0; i < node_.outputs().size(); ++i)
      results.push_back(padder_.padded(i < loop_.states && pieces_[i] ? pieces_[i] : loop_.body.outputs()[i + 1]));
    return results;
  }

  Axis iteration_axis() {
    if (copies_.empty() || copies_.back().runs->constant()) return {std::ssize(copies_)};
    if (runs_every_iteration(node_)) return padder_.rows.head(iterations_of(padder_, node_), std::ssize(copies_));
    Values flags;
    for (const BodyCopy& copy : copies_) flags.push_back(padder_.reshape(copy.runs, {1}));
    return padder_.rows.fresh(padder_.concat(flags, 0), true, nullptr);
  }

  Padded stacked(size_t output, const Axis& iterations) {
    if (copies_.empty()) throw Unsupported("it never runs, so the shape of its result cannot be derived");
    Axes axes = copies_[0].results[output].axes;
    Values rows;
    for (const BodyCopy& copy : copies_) {
      if (copy.results[output].axes != axes) throw Unsupported("its iterations give results of different shapes");
      rows.push_back(padder_.unsqueeze(padder_.materialize(copy.results[output]), {0}));
    }
    axes.insert(axes.begin(), iterations);
    return {padder_.concat(rows, 0), axes};
  }

  Padded result(size_t output, const Axis& iterations) {
    if (output >= loop_.states) return stacked(output, iterations);
    Padded state = padder_.input(node_, output + 2);
    if (pieces_[output] && !copies_.empty()) return followed_by(padder_, state, stacked(output, iterations));
    for (BodyCopy& copy : copies_) {
      if (!copy.chooser) copy.chooser.emplace(padder_, copy.runs);
      state = copy.runs->constant() ? copy.results[output] : copy.chooser->choose(copy.results[output], state);
    }
    return state;
  }

  Values find_pieces() const {
    Values pieces;
    for (size_t i = 0; i < loop_.states; ++i) pieces.push_back(appended_to(i));
    return pieces;
  }

  Padder& padder_;
  const Node& node_;
  const Iteration loop_;
  const std::vector<Node*> nodes_;
  const Values pieces_ = find_pieces();
  std::deque<BodyCopy> copies_;
};

}  // namespace

Lowered lower_unrolled_iterations(Padder& padder, const Node& node) {
  const auto is_random = [](const Node* inner) {
    return is_standard(inner->op()) && !is_deterministic(*inner) && inner->subgraphs().empty();
  };
  // Copies of a seeded random node would all draw the same numbers.
  if (std::ranges::any_of(node.get_graph("body")->all_nodes(), is_random))
    throw Unsupported("it draws other random numbers in each iteration");
  return Unroller(padder, node).run();
}

}  // namespace onnxcut
