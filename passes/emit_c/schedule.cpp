#include "emit_c/schedule.h"

#include <algorithm>
#include <ranges>

#include "analysis/walks.h"
#include "emit_c/operators/operators.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut::emit {
namespace {

// Above this share of its elements, computing all of a tensor in one loop is as fast.
constexpr double dense = 0.5;
// These bound the code's length, and the time that is lost where the shares were too hopeful.
constexpr double most_copies = 16, most_repeats = 32;
// Writing an element recurses through all that is not stored, and each operator may nest a block in the C.
constexpr int most_depth = 100;

/// What the consumers of a tensor are expected to read.
struct Demand {
  double share = 0;    ///< Of its elements. Consumers tend to read the same rows, so this is their maximum.
  double repeats = 0;  ///< How often each of those elements is read.
  double places = 0;   ///< In how many places of the code.
  int depth = 0;       ///< Through how many operators at most, from a stored tensor.
};

class Scheduler {
 public:
  explicit Scheduler(const Graph& graph) {
    for (const Value* output : graph.outputs()) {
      demands_[output] = {1, 1, 1};
      // A reshaped tensor is computed right into the output.
      for (; output->producer(); output = output->producer()->input(0)) {
        schedule_[output] = Evaluation::Stored;
        if (!reshapes_into_output(*output->producer())) break;
      }
    }
    const std::vector<const Node*> nodes = graph.nodes();
    for (const Node* node : nodes | std::views::reverse) visit(*node);
  }

  Schedule take() { return std::move(schedule_); }

 private:
  bool reshapes_into_output(const Node& node) const {
    return is_reshaping(node.op()) && node.input(0)->has_one_consumer() && node.input(0)->producer() &&
           generator_of(*node.input(0)->producer())->form == Form::Whole && node.output()->dtype() != DType::Float16;
  }

  void visit(const Node& node) {
    const OperatorGenerator& generator = *generator_of(node);
    Demand evaluated;
    for (const Value* result : results_of(node)) {
      const Demand demand = demands_[result];
      if (demand.places == 0 && generator.form != Form::Whole) continue;
      const Evaluation evaluation = schedule_.try_emplace(result, decide(node, generator.form, demand)).first->second;
      const bool is_stored = evaluation == Evaluation::Stored;
      evaluated.share = std::max(evaluated.share, is_stored ? 1 : demand.share);
      const double repeats = is_stored || evaluation == Evaluation::Cached ? 1 : demand.repeats;
      // The parts of a Split read different elements.
      evaluated.repeats = std::max(evaluated.repeats, repeats);
      evaluated.places += evaluation == Evaluation::Inline ? demand.places : 1;
      evaluated.depth = std::max(evaluated.depth, is_stored ? 0 : demand.depth);
    }
    if (evaluated.places == 0) return;
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      if (!node.input(index)) continue;
      const Reads reads = generator.reads(node, index);
      Demand& demand = demands_[node.input(index)];
      // Consumers pick rows, and an operand that is long for its broadcast, such as [n, 1] beside [n, 80], has them
      // too.
      const bool has_same_rows = is_elementwise(node.op()) && reads.elements > 1 &&
                                 reads.elements < static_cast<double>(count_of(node.input(index)));
      const double share = std::min(1.0, evaluated.share * (has_same_rows ? 1 : reads.elements));
      demand.share = std::max(demand.share, share);
      demand.repeats += evaluated.repeats * std::max(reads.elements, 1.0);
      demand.places += evaluated.places * reads.places;
      demand.depth = std::max(demand.depth, evaluated.depth + 1);
    }
  }

  Evaluation decide(const Node& node, Form form, const Demand& demand) const {
    if (form == Form::Whole || demand.depth > most_depth) return Evaluation::Stored;
    // A list with one element from each iteration of a loop would split its consumers into as many copies.
    const auto parts = static_cast<double>(node.op() == Op::Concat ? node.inputs().size() : 0);
    if (parts > most_copies && parts == static_cast<double>(count_of(node.output()))) return Evaluation::Stored;
    if (form == Form::Row)
      return is_read_by_rows(node.output(), row_axis(node)) ? Evaluation::Inline : Evaluation::Stored;
    if (form == Form::View) return demand.places <= most_copies ? Evaluation::Inline : shared(demand, false);
    const bool is_costly = form == Form::Reduction;
    if (demand.places == 1 && demand.repeats == 1) {
      // A loop over all of a reduction's results can be vectorized, and one inside a consumer cannot.
      return is_costly && demand.share >= dense ? Evaluation::Stored : Evaluation::Inline;
    }
    return shared(demand, is_costly);
  }

  static Evaluation shared(const Demand& demand, bool is_costly) {
    if (demand.share >= dense) return Evaluation::Stored;
    return demand.repeats > (is_costly ? 1 : most_repeats) ? Evaluation::Cached : Evaluation::Function;
  }

  /// Whether the only loops that read the tensor have `axis` innermost, so that each row is computed once.
  bool is_read_by_rows(const Value* value, int64_t axis) const {
    if (!value->has_one_consumer()) return false;
    const Node& consumer = *value->uses()[0].node;
    const bool is_last = axis + 1 == value->rank();
    if (is_reduction(consumer.op())) return axes_of(consumer) == Ints{axis};
    if (consumer.op() == Op::MatMul) return is_last;
    const Value* result = consumer.output();
    if (generator_of(consumer)->form == Form::Whole || !schedule_.contains(result)) return false;
    const bool keeps_rows = is_reshaping(consumer.op()) && is_last && result->rank() > 0 &&
                            result->shape()->back() == value->shape()->back();
    if (!keeps_rows && !(is_elementwise(consumer.op()) && result->sizes() == value->sizes())) return false;
    // Under a condition that changes along the row, the row would be computed again for each of its elements.
    if (const auto condition = condition_of(consumer); condition && consumer.input(*condition) != value) {
      const Ints sizes = sizes_of(consumer.input(*condition));
      const int64_t own_axis = axis + std::ssize(sizes) - *value->rank();
      if (own_axis >= 0 && sizes[own_axis] > 1) return false;
    }
    const Evaluation evaluation = schedule_.at(result);
    if (evaluation == Evaluation::Stored) return is_last;
    return evaluation == Evaluation::Inline && is_read_by_rows(result, keeps_rows ? *result->rank() - 1 : axis);
  }

  std::unordered_map<const Value*, Demand> demands_;
  Schedule schedule_;
};

}  // namespace

Schedule schedule(const Graph& graph) { return Scheduler(graph).take(); }

}  // namespace onnxcut::emit
