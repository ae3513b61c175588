#include "static/loop/termination.h"

#include <algorithm>

#include "analysis/look_through.h"
#include "analysis/operators.h"
#include "analysis/walks.h"
#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// Limits the depth of the searches below, which may branch at each node.
constexpr int max_search_depth = 12;

const Value* uncast(const Value* value) { return look_through(value, Through::Reshapes | Through::Casts); }

int64_t most_elements_of(const Value* value) {
  return value->shape() ? product(*value->shape()).bounds().high : unbounded;
}

bool is_one_hot(const Node* node) {
  const Tensor* off_on = node && node->op() == Op::OneHot ? node->input(2)->constant() : nullptr;
  return off_on && off_on->doubles() == std::vector<double>{0, 1};
}

// The operand of 1 - x or of Not(x).
const Value* complemented(const Value* value) {
  const Node* node = uncast(value)->producer();
  if (node && node->op() == Op::Not) return node->input(0);
  return node && node->op() == Op::Sub && uniform_value(node->input(0)) == 1 ? node->input(1) : nullptr;
}

// Whether each element is 0 or 1.
bool is_mask(const Value* value) {
  while (value->dtype() != DType::Bool && !is_one_hot(value->producer())) {
    const Node* node = value->producer();
    value = node && hands_on(*node, Through::Movement) ? node->input(0) : complemented(value);
    if (!value) return false;
  }
  return true;
}

// What a scatter writes, if that is one number.
std::optional<double> scattered_number(const Node& node) {
  const bool overwrites = node.is({Op::ScatterElements, Op::ScatterND}) && node.get_string("reduction") == "none";
  return overwrites ? uniform_value(node.input(2)) : std::nullopt;
}

/// Follows a state that changes only by masking: elements are set to one number, and then stay so.
class Masking {
 public:
  /// The state's first axis has `entries` that change side by side, as the images of a batch do; or else it is 1.
  Masking(const Value* state, int64_t entries) : state_(state), entries_(entries) {}

  /// In how many iterations the state can change at most, if `next` is masked from it.
  int64_t changes_in(const Value* next) {
    if (!next->shape() || !state_->shape() || *next->shape() != *state_->shape() || !follows(next, max_search_depth))
      return unbounded;
    return std::min(mask_elements_, elements_for_each_entry(state_));
  }

 private:
  int64_t elements_for_each_entry(const Value* value) const {
    const int64_t all = most_elements_of(value);
    const bool has_entries =
        all < unbounded && value->rank() == state_->rank() && entries_ > 1 && value->shape()->front() == entries_;
    return has_entries ? all / entries_ : all;
  }

  bool masks(const Value* rest, const Value* mask, std::optional<double> number, int depth) {
    if (!number || !follows(rest, depth - 1) || filler_.value_or(*number) != *number) return false;
    filler_ = number;
    mask_elements_ += std::min(elements_for_each_entry(mask), unbounded - mask_elements_);
    return true;
  }

  bool follows(const Value* value, int depth) {
    const Node* node = value->producer();
    if (value == state_ || !node || depth == 0) return value == state_;
    if (node->op() == Op::Identity) return follows(node->input(0), depth - 1);
    for (const size_t side : {0, 1}) {
      if (node->is({Op::And, Op::Mul, Op::Or}) && is_mask(node->input(1 - side)) &&
          masks(node->input(side), node->input(1 - side), node->op() == Op::Or ? 1 : 0, depth))
        return true;
      if (node->op() == Op::Where &&
          masks(node->input(1 + side), node->input(0), uniform_value(node->input(2 - side)), depth))
        return true;
    }
    return masks(node->input(0), state_, scattered_number(*node), depth);
  }

  const Value* state_;
  int64_t entries_;
  std::optional<double> filler_;
  int64_t mask_elements_ = 0;
};

// Whether each entry along the first axis of `next` is computed from the same entry of `state`, and from no other.
bool keeps_entries_apart(const Graph& body, Value* state, Value* next) {
  const ValueSet after = downstream_of(body, {state});
  return std::ranges::all_of(upstream_of({next}), [&](const Value* value) {
    const Node* node = value->producer();
    if (!after.contains(value) || !node) return true;
    if (value->rank().value_or(0) == 0 || value->shape()->front() != state->shape()->front()) return false;
    if (is_reshaping(node->op())) return true;
    if (is_reduction(node->op())) return std::ranges::count(axes_of(*node).value_or(Ints{0}), 0) == 0;
    return is_elementwise(node->op()) && std::ranges::all_of(node->inputs(), [&](const Value* input) {
             return !after.contains(input) || input->rank() == value->rank();
           });
  });
}

// The states that a value is computed from; nothing if it reads the counter.
std::optional<std::vector<size_t>> states_behind(const Iteration& loop, Value* value) {
  const ValueSet sources = upstream_of({value}, [&loop](const Node& node) { return &node.graph() != &loop.body; });
  if (sources.contains(loop.body.inputs()[0])) return std::nullopt;
  std::vector<size_t> states;
  for (size_t i = 0; i < loop.states; ++i) {
    if (sources.contains(loop.state(i))) states.push_back(i);
  }
  return states;
}

// A search for a fixed point, as in TensorFlow's padded NMS. A state that masks itself settles after as many changes as
// the mask has elements. If the condition reads only that, or what the iteration before made of it, the loop then
// stops, or else it never does.
int64_t iterations_to_settle(const Iteration& loop) {
  const auto tested = states_behind(loop, loop.body.outputs()[0]);
  std::optional<size_t> masked;
  for (const size_t state : tested.value_or(std::vector<size_t>{})) {
    const auto sources = states_behind(loop, loop.result(state));
    if (!sources || sources->size() != 1 || masked.value_or(sources->front()) != sources->front()) return unbounded;
    masked = sources->front();
  }
  if (!masked || states_behind(loop, loop.result(*masked)) != std::vector{*masked}) return unbounded;
  Value *state = loop.state(*masked), *next = loop.result(*masked);
  const bool is_batch = state->rank() > 1 && keeps_entries_apart(loop.body, state, next);
  const int64_t changes =
      Masking(state, is_batch ? state->shape()->front().constant().value_or(1) : 1).changes_in(next);
  if (changes > unbounded - 2) return unbounded;
  return changes + (tested == std::vector{*masked} ? 1 : 2);
}

/// The conditions that are known to be true or false where a loop goes on.
using Outcomes = std::unordered_map<const Value*, bool>;

void add_outcomes(const Value* condition, bool holds, Outcomes& outcomes) {
  using enum Op;
  condition = unreshaped(condition);
  const Node* node = outcomes.emplace(condition, holds).second ? condition->producer() : nullptr;
  if (!node || node->inputs().empty() || node->input(0)->dtype() != DType::Bool) return;
  if (!node->is({Cast, Not, holds ? And : Or})) return;
  for (const Value* input : node->inputs()) add_outcomes(input, holds != (node->op() == Not), outcomes);
}

// The list of which `value` is the largest element (`output` 0), or its index (1).
const Value* list_with_best(const Value* value, size_t output) {
  value = output == 0 ? unreshaped(value) : uncast(value);
  const Node* node = value->producer();
  if (!node || most_elements_of(value) != 1) return nullptr;
  const bool sorts = node->op() == Op::TopK && value->index() == output && node->get_int("largest") != 0;
  if (sorts || node->op() == (output == 0 ? Op::ReduceMax : Op::ArgMax)) return unreshaped(node->input(0));
  const bool reads_best =
      output == 0 && node->op() == Op::Gather && list_with_best(node->input(1), 1) == node->input(0);
  return reads_best ? node->input(0) : nullptr;
}

// The list whose largest element is above 0, if the test has this outcome.
const Value* list_above_zero(const Node* test, bool holds) {
  using enum Op;
  if (!test || !test->is({Greater, GreaterOrEqual, Less, LessOrEqual})) return nullptr;
  const size_t larger = test->is({Greater, GreaterOrEqual}) == holds ? 0 : 1;
  const double least = range_of(test->input(1 - larger)).low;
  return least > 0 || (least == 0 && test->is({Greater, Less}) == holds) ? list_with_best(test->input(larger), 0)
                                                                         : nullptr;
}

/// Follows a list of scores through one iteration. A suppressed score is 0, or with `may_be_negative` at most 0.
struct Suppression {
  enum class Effect : uint8_t {
    Unknown,
    Keeps,           ///< A suppressed score stays suppressed.
    SuppressesBest,  ///< As `Keeps`, and the best score is suppressed too.
  };

  const Value* scores;
  const Outcomes& outcomes;
  bool may_be_negative;

  bool is_suppressed(std::optional<double> number) const {
    return number && (may_be_negative ? *number <= 0 : *number == 0);
  }

  // Whether the mask is set at the best score's place.
  bool marks_best(const Value* mask) const {
    const Node* node = mask ? uncast(mask)->producer() : nullptr;
    if (is_one_hot(node))
      return list_with_best(node->input(0), 1) == scores && most_elements_of(mask) == most_elements_of(scores);
    const auto numbers_places = [this](const Value* list) {
      const auto places = known_ints(list);
      return places && std::ssize(*places) == most_elements_of(scores) && places == iota(std::ssize(*places));
    };
    return node && node->op() == Op::Equal && std::ranges::any_of(node->inputs(), numbers_places) &&
           std::ranges::any_of(node->inputs(),
                               [this](const Value* index) { return list_with_best(index, 1) == scores; });
  }

  Effect effect_of(const Value* value, int depth = max_search_depth) const {
    if (value == scores) return Effect::Keeps;
    if (is_suppressed(uniform_value(value))) return Effect::SuppressesBest;
    const Node* node = value->producer();
    if (!node || depth == 0 || !value->shape() || *value->shape() != *scores->shape()) return Effect::Unknown;
    const auto operand = [&](size_t index, bool is_suppressed_at_best = false) {
      const Effect effect = effect_of(node->input(index), depth - 1);
      return is_suppressed_at_best && effect == Effect::Keeps ? Effect::SuppressesBest : effect;
    };
    const auto factor = [&](size_t side) {
      const Value* other = node->input(1 - side);
      const bool keeps_sign = !may_be_negative || is_mask(other) || range_of(other).low >= 0;
      return keeps_sign ? operand(side, marks_best(complemented(other))) : Effect::Unknown;
    };
    const auto branch = [&](bool holds) {
      const auto known = outcomes.find(unreshaped(node->input(0)));
      if (known != outcomes.end() && known->second != holds) return Effect::SuppressesBest;
      return effect_of(node->get_graph(holds ? "then_branch" : "else_branch")->outputs()[value->index()], depth - 1);
    };
    switch (node->op()) {
      case Op::Identity: return operand(0);
      case Op::If: return std::min(branch(true), branch(false));
      case Op::Mul: return std::max(factor(0), factor(1));
      case Op::Where:
        return std::min(operand(1, marks_best(complemented(node->input(0)))), operand(2, marks_best(node->input(0))));
      default:
        return is_suppressed(scattered_number(*node)) ? operand(0, list_with_best(node->input(1), 1) == scores)
                                                      : Effect::Unknown;
    }
  }
};

// Soft-NMS and its like. The loop goes on while a score is above 0, and each iteration suppresses the best for good.
int64_t iterations_to_suppress_all(const Iteration& loop, size_t state) {
  const Value *scores = loop.state(state), *next = loop.result(state);
  if (!scores->shape() || long_axes(scores) > 1 || most_elements_of(scores) == unbounded) return unbounded;
  Outcomes outcomes;
  add_outcomes(loop.body.outputs()[0], true, outcomes);
  const auto is_tested = [&](const Value* list) {
    return std::ranges::any_of(outcomes, [list](const auto& outcome) {
      return list_above_zero(outcome.first->producer(), outcome.second) == list;
    });
  };
  const auto suppresses_best = [&](bool may_be_negative) {
    return Suppression{scores, outcomes, may_be_negative}.effect_of(next) == Suppression::Effect::SuppressesBest;
  };
  if (!suppresses_best(false) && !suppresses_best(true)) return unbounded;
  return is_tested(next) ? most_elements_of(scores) : is_tested(scores) ? most_elements_of(scores) + 1 : unbounded;
}

}  // namespace

int64_t iterations_until_it_stops(const Iteration& loop) {
  // Exporters write a `while` with the largest count of their integer type.
  const Value* trips = loop.body.owner()->input(0);
  const bool is_endless = !trips || scalar_value(trips) >= std::numeric_limits<int32_t>::max();
  int64_t most = is_endless ? iterations_to_settle(loop) : unbounded;
  for (size_t i = 0; i < loop.states; ++i) most = std::min(most, iterations_to_suppress_all(loop, i));
  return most;
}

}  // namespace onnxcut
