#include "verify/postprocessing/compare_tails.h"

#include <algorithm>
#include <ranges>

#include "analysis/walks.h"
#include "base/stoppable.h"
#include "onnxcut/base/error.h"
#include "onnxcut/base/progress.h"
#include "verify/outputs/tensor_comparator.h"
#include "verify/postprocessing/head_schedule.h"

namespace onnxcut::verify {
namespace {

using ValuePair = std::pair<Value*, Value*>;

/// The operations, as `cost_of` counts them, that each model may spend on runs of its tail alone.
constexpr double budget = 8e9;
constexpr size_t least_runs = 4, most_runs = 16;
/// Around rank 1000, scores are about 1e-3 apart; the perturbation should mostly keep their order.
constexpr double head_perturbation = 1e-4;

std::string input_name(size_t head) { return cat("onnxcut::head::", head); }

/// Quantizes and dequantizes the injected values, since a rewrite may rely on a dequantized head's grid. False for a
/// head that is not dequantized.
bool feed_through_quantization(const Value& head, Value* input) {
  Node* dequantize = head.producer_if(Op::DequantizeLinear);
  if (!dequantize || !dequantize->input(2) || bit_width(dequantize->input(0)->dtype()) > 16) return false;
  const Values operands{input, dequantize->input(1), dequantize->input(2)};
  dequantize->set_input(0, head.graph().add_node(Op::QuantizeLinear, operands, dequantize->attributes()).output());
  return true;
}

/// The part of one model that follows its heads.
class Tail {
 public:
  /// `side` picks this model's value from each pair.
  Tail(const Model& model, Value* ValuePair::* side, const std::vector<Head>& heads) : source_(model), side_(side) {
    Values starts;
    for (const Head& head : heads) {
      starts.push_back(head.pairs[0].*side);
      for (const ValuePair& pair : head.pairs) {
        if (!head.is_per_row) wanted_.push_back(pair.*side);
      }
    }
    find_held(starts);
    std::ranges::copy(held_, std::back_inserter(wanted_));
  }

  const Values& wanted() const { return wanted_; }

  /// Runs the model up to its tail, for the tensors that are not `known`.
  void record_on(const Feeds& feeds, const RecordedTensors& known) {
    recorded_ = known;
    Values missing = wanted_;
    std::erase_if(missing, [&known](const Value* value) { return known.contains(value); });
    const std::vector<Tensor> tensors = record(source_, missing, feeds);
    for (size_t i = 0; i < missing.size(); ++i) recorded_[missing[i]] = tensors[i];
  }

  const Tensor& recorded(const ValuePair& pair) const { return recorded_.at(pair.*side_); }
  const Model& model() const { return model_; }

  /// Makes each injection point an input. A first-stage head without one keeps its recorded value.
  void build(const std::vector<Head>& heads, const std::vector<const ValuePair*>& points) {
    Values values = held_;
    for (size_t h = 0; h < heads.size(); ++h) values.push_back((points[h] ? *points[h] : heads[h].pairs[0]).*side_);
    auto [clone, clones] = clone_with(source_, values);
    model_ = std::move(clone);
    Graph& graph = model_.graph();
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t h = i - held_.size();
      const bool is_injected = i >= held_.size() && points[h];
      const std::string name = is_injected ? input_name(h) : cat("onnxcut::held::", i);
      if (is_injected && heads[h].is_per_row) {
        add_offsets(clones[i], name, inner_name(heads[h]));
        continue;
      }
      const Tensor& tensor = recorded_.at(values[i]);
      Value* input = graph.add_input(name, Type::of(tensor));
      if (!is_injected || !feed_through_quantization(*clones[i], input)) clones[i]->replace_uses_with(input);
      if (!is_injected) held_feeds_[name] = tensor;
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

  /// The name of the added output for a second stage's head. The space keeps it from clashing with the tensor's name.
  static std::string inner_name(const Head& head) { return head.pairs[0].first->name + ' '; }

 private:
  /// Finds the tail's operands that depend on the inputs but on no head. They keep their recorded values.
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

  /// A second stage has one row for each proposal, so its logits are scaled and shifted rather than replaced.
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
  Value* ValuePair::* side_;
  Model model_;
  Values held_, wanted_;
  RecordedTensors recorded_;
  Feeds held_feeds_;
};

/// Where the classes lie in a head that has not been reshaped since its layer.
std::optional<size_t> channel_axis_of(const Value& head, const Tensor& recorded) {
  const Node* node = head.producer();
  while (node && node->is({Op::Add, Op::Sub, Op::Mul, Op::BatchNormalization, Op::Cast, Op::DequantizeLinear}))
    node = node->input(0)->producer();
  if (recorded.rank() < 2 || recorded.size() == 0) return std::nullopt;
  if (node && node->is({Op::Conv, Op::ConvTranspose, Op::ConvInteger, Op::QLinearConv})) return 1;
  // Of an input, [batch, 4 + classes, anchors] or [batch, anchors, 4 + classes], the shorter axis.
  const auto last = static_cast<size_t>(recorded.rank() - 1);
  const size_t axis = !node && recorded.shape()[last - 1] < recorded.shape()[last] ? last - 1 : last;
  return recorded.shape()[axis] > 1 ? std::optional(axis) : std::nullopt;
}

/// Rounding may move a quantized number to the next step, and later layers spread that error.
constexpr double quantization_error = 2e-2;

bool is_quantized(const Model& model) {
  return !results_where(model, [](const Node& node) {
            return node.is({Op::QuantizeLinear, Op::DynamicQuantizeLinear});
          }).empty();
}

class TailComparer {
 public:
  TailComparer(const ComparisonContext& context, const Feeds& feeds, const RecordedTensors& recorded,
               ComparisonBuilder& builder)
      : context_(context),
        heads_(context.heads),
        builder_(builder),
        criteria_(context.criteria),
        reference_(context.reference, &ValuePair::first, heads_),
        other_(context.other, &ValuePair::second, heads_),
        rounding_(std::max(criteria_.largest_rounding(), is_quantized(context.reference) ? quantization_error : 0)) {
    run_both(
        context.other, [&] { reference_.record_on(feeds, recorded); },
        [&] { other_.record_on(context.interface.adapt(feeds), recorded); });
  }

  /// Synthetic values are injected at each head's first pair of tensors that agree.
  bool choose_injection_points() {
    std::vector<const ValuePair*> points;
    for (const Head& head : heads_) {
      const auto equal = std::ranges::find_if(
          head.pairs, [&](const ValuePair& pair) { return head.is_per_row || difference(pair).empty(); });
      points.push_back(equal == head.pairs.end() ? nullptr : &*equal);
      if (!points.back() && head.is_named) {
        builder_.fail(
            cat("the head tensor ", quote(head.pairs[0].first->name), " differs: ", difference(head.pairs[0])));
        return false;
      }
      if (!points.back()) continue;
      const Value& value = *equal->first;
      const std::string input = input_name(points.size() - 1);
      if (head.is_per_row) {
        profiles_.emplace_back(head, input, Tensor(value.dtype(), {0, *value.shape()->back().constant()}, ""), 1);
        criteria_.traits[Tail::inner_name(head)] = {.rows = OutputTraits::Rows::Inner, .rounding = rounding_};
      } else {
        profiles_.emplace_back(head, input, reference_.recorded(*equal),
                               channel_axis_of(value, reference_.recorded(*equal)));
      }
      injected_.push_back(&head);
    }
    if (std::ranges::none_of(profiles_, &HeadProfile::has_scores)) return false;
    run_beside([&] { other_.build(heads_, points); }, [&] { reference_.build(heads_, points); });
    return true;
  }

  void run() {
    ModelPair pair(
        {&reference_.model(), Shapes::Withheld, [this](const Feeds& feeds) { return reference_.with_held(feeds); }, {}},
        {&other_.model(), Shapes::Withheld, [this](const Feeds& feeds) { return other_.with_held(feeds); },
         context_.interface.output_names},
        criteria_);
    const size_t runs = std::clamp(static_cast<size_t>(budget / (cost_of(other_.model()) + 1)), least_runs, most_runs);
    bool is_calibrated = std::ranges::none_of(profiles_, &HeadProfile::is_per_row);
    HeadSchedule schedule(!is_calibrated);
    Random random(context_.options.seed);
    for (size_t run_index = 0; run_index < runs + (schedule.has_seen_all() ? 0 : 2) && !builder_.has_failed();
         ++run_index) {
      report_progress("verifying", run_index, runs + 2);
      Feeds feeds = synthesize(profiles_, is_calibrated ? schedule.next() : HeadSettings{}, random);
      if (!is_calibrated) leave_classes_alone(feeds);
      const Trial trial = pair.run(feeds, head_perturbation);
      if (!pair.reference_loads() || trial.result == Trial::Result::Unsupported)
        throw RequestError(trial.findings.fault);
      // Some exports fail when no proposal survives.
      if (trial.result == Trial::Result::ReferenceFailed) continue;
      is_calibrated ? schedule.observe(trial.findings) : calibrate(trial.expected);
      is_calibrated = true;
      builder_.add(trial, "on synthetic head tensors");
      ++builder_.comparison.driven_runs;
      if (builder_.has_failed() && context_.options.locate)
        builder_.comparison.divergence = pair.locate(feeds, trial.findings);
    }
  }

 private:
  std::string difference(const ValuePair& pair) const {
    const Tensor &expected = reference_.recorded(pair), &actual = other_.recorded(pair);
    if (expected.shape() != actual.shape()) return "it has another shape";
    const Errors errors = TensorComparator(expected, actual, context_.criteria.tolerances, rounding_).measure_all();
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
      const Tensor* rows = profiles_[i].is_per_row ? find_tensor(outputs, Tail::inner_name(*injected_[i])) : nullptr;
      if (rows && rows->rank() == 2) profiles_[i] = HeadProfile(*injected_[i], profiles_[i].input, *rows, 1);
    }
  }

  const ComparisonContext& context_;
  const std::vector<Head>& heads_;
  ComparisonBuilder& builder_;
  Criteria criteria_;
  Tail reference_, other_;
  double rounding_;
  std::vector<HeadProfile> profiles_;
  std::vector<const Head*> injected_;  ///< One for each profile.
};

}  // namespace

std::pair<Values, Values> tensors_before_tails(const Model& reference, const Model& other,
                                               const std::vector<Head>& heads) {
  if (std::ranges::none_of(heads, &Head::has_scores)) return {};
  return {Tail(reference, &ValuePair::first, heads).wanted(), Tail(other, &ValuePair::second, heads).wanted()};
}

bool compare_tails(const ComparisonContext& context, const Feeds& feeds, const RecordedTensors& recorded,
                   ComparisonBuilder& builder) {
  const auto give_up = [&] {
    const auto is_detections = [](const auto& output) { return output.second.is_set; };
    if (std::ranges::any_of(context.criteria.traits, is_detections))
      builder.not_reached("the post-processing on synthetic head tensors, since the models have no head in common");
    return false;
  };
  if (std::ranges::none_of(context.heads, &Head::has_scores)) return give_up();
  try {
    TailComparer comparer(context, feeds, recorded, builder);
    if (!comparer.choose_injection_points()) return give_up();
    comparer.run();
    return true;
  } catch (const RequestError& error) {
    builder.not_reached(
        cat("the post-processing on synthetic head tensors, since it cannot be run alone: ", error.what()));
    return false;
  }
}

}  // namespace onnxcut::verify
