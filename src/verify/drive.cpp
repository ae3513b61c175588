#include "verify/drive.h"

#include <algorithm>
#include <ranges>

#include "flow/flow.h"
#include "onnxcut/base/error.h"
#include "onnxcut/base/progress.h"
#include "verify/gauge.h"
#include "verify/synthetic.h"

namespace onnxcut::verify {
namespace {

using Twin = std::pair<Value*, Value*>;

/// The operations, as `cost_of` counts them, that each model may spend on driven runs.
constexpr double budget = 8e9;
constexpr size_t least_runs = 4, most_runs = 16;
/// Scores a thousand ranks deep are about 1e-3 apart, and should mostly keep their order.
constexpr double nudge = 1e-4;

std::string input_name(size_t head) { return cat("onnxcut::head::", head); }

/// The part of one model that follows its heads.
class Tail {
 public:
  /// `side` picks this model's value from a pair of twins.
  Tail(const Model& model, Value* Twin::* side, const std::vector<Head>& heads, const Feeds& feeds)
      : source_(model), side_(side) {
    Values starts, wanted;
    for (const Head& head : heads) {
      starts.push_back(head.twins[0].*side);
      for (const Twin& twin : head.twins) {
        if (!head.is_per_row) wanted.push_back(twin.*side);
      }
    }
    find_held(starts);
    std::ranges::copy(held_, std::back_inserter(wanted));
    const std::vector<Tensor> tensors = record(model, wanted, feeds);
    for (size_t i = 0; i < wanted.size(); ++i) recorded_[wanted[i]] = tensors[i];
  }

  const Tensor& recorded(const Twin& twin) const { return recorded_.at(twin.*side_); }
  const Model& model() const { return model_; }

  /// Makes each tap an input. A head of the first stage without a tap is held like the rest.
  void build(const std::vector<Head>& heads, const std::vector<const Twin*>& taps) {
    Values values = held_;
    for (size_t h = 0; h < heads.size(); ++h) values.push_back((taps[h] ? *taps[h] : heads[h].twins[0]).*side_);
    auto [clone, twins] = clone_with(source_, values);
    model_ = std::move(clone);
    Graph& graph = model_.graph();
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t h = i - held_.size();
      const bool is_tap = i >= held_.size() && taps[h];
      const std::string name = is_tap ? input_name(h) : cat("onnxcut::held::", i);
      if (is_tap && heads[h].is_per_row) {
        add_offsets(twins[i], name, inner_name(heads[h]));
        continue;
      }
      const Tensor& tensor = recorded_.at(values[i]);
      twins[i]->replace_uses_with(graph.add_input(name, Type::of(tensor)));
      if (!is_tap) held_feeds_[name] = tensor;
    }
    graph.remove_dead_code();
    Values inputs = graph.inputs();
    std::erase_if(inputs, [](const Value* input) { return input->uses().empty(); });
    graph.set_inputs(inputs);
  }

  Feeds with_held(Feeds feeds) const {
    feeds.insert(held_feeds_.begin(), held_feeds_.end());
    return feeds;
  }

  /// The output that shows a second stage's head; the space keeps it apart from the tensor's own name.
  static std::string inner_name(const Head& head) { return head.twins[0].first->name + ' '; }

 private:
  /// What the tail reads that depends on the inputs but not on a head.
  void find_held(const Values& starts) {
    const Graph& graph = source_.graph();
    const ValueSet tail = downstream_of(graph, starts), varying = downstream_of(graph, required_inputs(source_));
    ValueSet seen;
    const auto hold = [&](const Values& values) {
      for (Value* value : values) {
        if (varying.contains(value) && !tail.contains(value) && seen.insert(value).second) held_.push_back(value);
      }
    };
    for (const Node* node : graph.nodes()) {
      const Values operands = operands_of(*node);
      if (std::ranges::any_of(operands, [&tail](const Value* operand) { return tail.contains(operand); }))
        hold(operands);
    }
    hold(graph.outputs());
  }

  /// The rows of a second stage are the model's own, so its classes are lifted rather than replaced.
  void add_offsets(Value* head, const std::string& input, const std::string& output) {
    Graph& graph = model_.graph();
    Value* offsets = graph.add_input(input, {head->dtype(), Shape{head->shape()->back()}, {}});
    Value* gain = graph.add_input(gain_name(input), {head->dtype(), Shape{}, {}});
    Node& scale = graph.add_node(Op::Mul, {gain, gain});
    Value* shifted = graph.add_node(Op::Add, {scale.output(), offsets}).output();
    head->replace_uses_with(shifted);
    scale.set_input(0, head);
    graph.add_output(head, {output, Type{head->dtype()}, {}});
  }

  const Model& source_;
  Value* Twin::* side_;
  Model model_;
  Values held_;
  std::map<const Value*, Tensor> recorded_;
  Feeds held_feeds_;
};

/// Where the classes lie in a head that has not been reshaped since its layer.
std::optional<size_t> channel_axis_of(const Value& head, const Tensor& recorded) {
  const Node* node = head.producer();
  while (node && node->is({Op::Add, Op::Sub, Op::Mul, Op::BatchNormalization})) node = node->input(0)->producer();
  if (recorded.rank() < 2 || recorded.size() == 0) return std::nullopt;
  if (node && node->is({Op::Conv, Op::ConvTranspose})) return 1;
  // Of an input, [batch, 4 + classes, anchors] or [batch, anchors, 4 + classes], the shorter axis.
  const auto last = static_cast<size_t>(recorded.rank() - 1);
  const size_t axis = !node && recorded.shape()[last - 1] < recorded.shape()[last] ? last - 1 : last;
  return recorded.shape()[axis] > 1 ? std::optional(axis) : std::nullopt;
}

class Driver {
 public:
  Driver(const Contest& contest, std::vector<Head> heads, const Feeds& feeds, Tally& tally)
      : contest_(contest),
        heads_(std::move(heads)),
        tally_(tally),
        standards_(contest.standards),
        reference_(contest.reference, &Twin::first, heads_, feeds),
        other_(contest.other, &Twin::second, heads_, contest.interface.adapt(feeds)) {
    for (const auto& [name, traits] : standards_.traits) rounding_ = std::max(rounding_, traits.rounding);
  }

  /// Taps each head at its first twins that are equal.
  bool choose_taps() {
    std::vector<const Twin*> taps;
    for (const Head& head : heads_) {
      const auto equal = std::ranges::find_if(
          head.twins, [&](const Twin& twin) { return head.is_per_row || difference(twin).empty(); });
      taps.push_back(equal == head.twins.end() ? nullptr : &*equal);
      if (!taps.back() && head.is_named) {
        tally_.fail(cat("the head tensor ", quote(head.twins[0].first->name), " differs: ", difference(head.twins[0])));
        return false;
      }
      if (!taps.back()) continue;
      const Value& value = *equal->first;
      const std::string input = input_name(taps.size() - 1);
      if (head.is_per_row) {
        profiles_.emplace_back(head, input, Tensor(value.dtype(), {0, *value.shape()->back().constant()}, ""), 1);
        standards_.traits[Tail::inner_name(head)] = {.rows = OutputTraits::Rows::Inner, .rounding = rounding_};
      } else {
        profiles_.emplace_back(head, input, reference_.recorded(*equal),
                               channel_axis_of(value, reference_.recorded(*equal)));
      }
      tapped_.push_back(&head);
    }
    if (std::ranges::none_of(profiles_, &HeadProfile::has_scores)) return false;
    reference_.build(heads_, taps);
    other_.build(heads_, taps);
    return true;
  }

  void run() {
    Duel duel(
        {&reference_.model(), Shapes::Withheld, [this](const Feeds& feeds) { return reference_.with_held(feeds); }, {}},
        {&other_.model(), Shapes::Withheld, [this](const Feeds& feeds) { return other_.with_held(feeds); },
         contest_.interface.output_names},
        standards_);
    const size_t runs = std::clamp(static_cast<size_t>(budget / (cost_of(other_.model()) + 1)), least_runs, most_runs);
    bool is_calibrated = std::ranges::none_of(profiles_, &HeadProfile::is_per_row);
    Steering steering(!is_calibrated);
    Random random(contest_.options.seed);
    for (size_t turn = 0; turn < runs + (steering.has_seen_all() ? 0 : 2) && !tally_.has_failed(); ++turn) {
      report_progress("verifying", turn, runs + 2);
      Feeds feeds = synthesize(profiles_, is_calibrated ? steering.next() : Aim{}, random);
      if (!is_calibrated) leave_classes_alone(feeds);
      const Trial trial = duel.run(feeds, nudge);
      if (!duel.reference_loads() || trial.result == Trial::Result::Unsupported)
        throw RequestError(trial.findings.fault);
      // Some exports fail when no proposal survives.
      if (trial.result == Trial::Result::ReferenceFailed) continue;
      is_calibrated ? steering.observe(trial.findings) : calibrate(trial.expected);
      is_calibrated = true;
      tally_.add(trial, "on synthetic head tensors");
      ++tally_.comparison.driven_runs;
      if (tally_.has_failed() && contest_.options.locate)
        tally_.comparison.divergence = duel.locate(feeds, trial.findings);
    }
  }

 private:
  std::string difference(const Twin& twin) const {
    const Tensor &expected = reference_.recorded(twin), &actual = other_.recorded(twin);
    if (expected.shape() != actual.shape()) return "it has another shape";
    const Errors errors = Gauge(expected, actual, contest_.standards.tolerances, rounding_).measure_all();
    return errors.differing > 0 ? explain(errors) : "";
  }

  /// The first run shows what a second stage's heads usually hold.
  void leave_classes_alone(Feeds& feeds) const {
    for (const HeadProfile& head : profiles_) {
      if (!head.is_per_row) continue;
      feeds[head.input] = Tensor::from_doubles(head.dtype, {head.shape[1]}, std::vector<double>(head.shape[1]));
    }
  }

  void calibrate(const NamedTensors& outputs) {
    for (size_t i = 0; i < profiles_.size(); ++i) {
      const Tensor* rows = profiles_[i].is_per_row ? find_tensor(outputs, Tail::inner_name(*tapped_[i])) : nullptr;
      if (rows && rows->rank() == 2) profiles_[i] = HeadProfile(*tapped_[i], profiles_[i].input, *rows, 1);
    }
  }

  const Contest& contest_;
  std::vector<Head> heads_;
  Tally& tally_;
  Standards standards_;
  Tail reference_, other_;
  double rounding_ = 0;
  std::vector<HeadProfile> profiles_;
  std::vector<const Head*> tapped_;  ///< One for each profile.
};

}  // namespace

bool drive(const Contest& contest, const Feeds& feeds, Tally& tally) {
  std::vector<Head> heads = shared_heads(contest.reference, contest.other);
  if (std::ranges::none_of(heads, &Head::has_scores)) return false;
  try {
    Driver driver(contest, std::move(heads), feeds, tally);
    if (!driver.choose_taps()) return false;
    driver.run();
    return true;
  } catch (const RequestError& error) {
    tally.note(cat("the post-processing could not be run alone: ", error.what()));
    return false;
  }
}

}  // namespace onnxcut::verify
