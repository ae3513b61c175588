#include "nms/detections.h"

#include <algorithm>
#include <cmath>

#include "analysis/walks.h"
#include "ir/plugins.h"
#include "nms/oriented.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"
#include "tail/hoister.h"
#include "tail/nms.h"

namespace onnxcut::nms {
namespace {

/// A head after its activation, without its background class.
struct Predictions {
  Value* boxes;                   ///< [batch, n, sets, 4], corners; or [batch, n, 1, 5], oriented
  Value* scores;                  ///< [batch, n, classes]
  Ints labels;                    ///< The model's own number for each of these classes.
  Value* class_scores = nullptr;  ///< The scores are these, times any objectness.
  Value* objectness = nullptr;
};

Value* boxes_of(Builder& build, const Head& head, BoxFormat format) {
  const int64_t batch = size_of(head.boxes, 0), count = size_of(head.boxes, 1), sets = size_of(head.boxes, 2);
  Value* boxes = build.reshape(head.boxes, {batch, count * sets, 4});
  if (!head.angles) return build.reshape(to_corners(build, boxes, format), {batch, count, sets, 4});
  if (format != BoxFormat::Cxcywh || sets > 1)
    throw RequestError("oriented boxes need the \"box_format\" cxcywh, and one box for all classes");
  return build.reshape(build.concat({boxes, head.angles}, 2), {batch, count, 1, 5});
}

Predictions predictions_of(Builder& build, const Head& head, const NmsOptions& options) {
  const int64_t sets = size_of(head.boxes, 2), classes = size_of(head.scores, 2);
  Predictions result{boxes_of(build, head, options.box_format), head.scores, iota(classes)};

  if (options.activation == Activation::Sigmoid) result.scores = build.op(Op::Sigmoid, {head.scores});
  if (options.activation == Activation::Softmax) {
    result.scores = build.op(Op::Softmax, {head.scores}, {{"axis", int64_t{2}}});
  }
  if (options.background_class) {
    const std::optional<int64_t> background = normalize_axis(*options.background_class, classes);
    if (!background || classes == 1) {
      throw RequestError("the scores have ", classes, " classes, so class ", *options.background_class,
                         " cannot be the background");
    }
    result.labels.erase(result.labels.begin() + *background);
    result.scores = build.gather(result.scores, build.ints(result.labels), 2);
    if (sets == classes) result.boxes = build.gather(result.boxes, build.ints(result.labels), 2);
  }
  result.class_scores = result.scores;
  if (head.objectness) {
    const bool is_logit = options.activation != Activation::None;
    result.objectness = is_logit ? build.op(Op::Sigmoid, {head.objectness}) : head.objectness;
    result.scores = build.op(Op::Mul, {result.scores, result.objectness});
  }
  return result;
}

Value* best_classes(Builder& build, Value* scores, bool keep_axis) {
  return build.op(Op::ArgMax, {scores}, {{"axis", int64_t{2}}, {"keepdims", int64_t{keep_axis}}});
}

Hoister hoister_for(Builder& build) {
  return {build, [](Op op) { return op == Op::Sigmoid; }};
}

/// With the slices of a packed head taken before its Sigmoid, so that the classes' Sigmoid can go.
Head unpacked(Builder& build, Head head) {
  Hoister hoister = hoister_for(build);
  for (Value** part : {&head.boxes, &head.scores, &head.objectness, &head.angles}) {
    hoister.restart();
    if (*part) *part = hoister.unpacked(*part);
  }
  for (NamedValue& extra : head.extras) {
    hoister.restart();
    extra.value = hoister.unpacked(extra.value);
  }
  // YOLOv5 decodes its boxes from slices of the same Sigmoid.
  const auto up_to_layers = [](const Node& node) { return is_layer(node) ? Values{} : operands_of(node); };
  for (Value* value : upstream({head.boxes}, up_to_layers)) {
    const std::optional<Hoister::Span> span = Hoister::span_of(*value);
    const Node* sigmoid = span && span->axis > 0 ? span->source->producer_if(Op::Sigmoid) : nullptr;
    if (sigmoid)
      value->replace_uses_with(
          build.op(Op::Sigmoid, {build.narrow(sigmoid->input(0), span->axis, span->start, span->end)}));
  }
  return head;
}

/// As `gather_rows`, but only those rows are decoded.
Value* decode_rows(Builder& build, Value* x, Value* rows) {
  if (size_of(x, 0) > 1 || 2 * size_of(rows, 1) > size_of(x, 1)) return gather_rows(build, x, rows);
  return hoister_for(build).gathered(x, build.reshape(rows, {size_of(rows, 1)}), 1);
}

/// The pairs of a box and a class that may be detected, numbered by box and then by class. Each accessor takes such
/// numbers, [batch, m], or null for all of them.
class Candidates {
 public:
  Candidates(Builder& build, const Predictions& predictions, bool best_class_only)
      : build_(&build),
        batch_(size_of(predictions.scores, 0)),
        classes_(size_of(predictions.scores, 2)),
        has_class_boxes_(size_of(predictions.boxes, 2) > 1),
        boxes_(build.reshape(predictions.boxes, {batch_, -1, size_of(predictions.boxes, 3)})) {
    if (best_class_only && classes_ > 1) {
      take_best_classes(predictions);
    } else {
      scores_ = build.reshape(predictions.scores, {batch_, -1});
    }
  }

  /// From here on, boxes and classes are computed only for the candidates that are asked for.
  void decode_on_demand() { pick_ = decode_rows; }

  Value* scores(Value* numbers) const { return numbers ? gather_rows(*build_, scores_, numbers) : scores_; }

  /// Which of the head's n rows each comes from.
  Value* rows(Value* numbers) const {
    if (best_ || classes_ == 1) return numbers;
    return build_->with(Op::Div, spelled_out(numbers), static_cast<double>(classes_));
  }

  Value* classes(Value* numbers) const {
    if (best_) return pick(best_, numbers);
    return build_->op(Op::Sub, {spelled_out(numbers), first_of_row(numbers)});
  }

  Value* boxes(Value* numbers) const {
    if (!has_class_boxes_) return pick(boxes_, rows(numbers));
    return pick(boxes_, best_ ? build_->op(Op::Add, {first_of_row(numbers), classes(numbers)}) : numbers);
  }

 private:
  /// A Sigmoid and a factor that is not negative keep the order of the classes, so they need only the best one.
  void take_best_classes(const Predictions& predictions) {
    Value* factor = predictions.objectness;
    const bool can_wait = !factor || hoister_for(*build_).logits_of(factor);
    Value* logits = can_wait ? hoister_for(*build_).logits_of(predictions.class_scores) : nullptr;
    best_ = best_classes(*build_, logits ? logits : predictions.scores, false);
    scores_ = build_->reduce(Op::ReduceMax, logits ? logits : predictions.scores, {2}, false);
    if (logits) scores_ = build_->op(Op::Sigmoid, {scores_});
    if (logits && factor) scores_ = build_->op(Op::Mul, {scores_, build_->reshape(factor, {batch_, -1})});
  }

  Value* pick(Value* x, Value* numbers) const { return numbers ? pick_(*build_, x, numbers) : x; }

  Value* spelled_out(Value* numbers) const {
    const int64_t count = size_of(scores_, 1);
    return numbers ? numbers : build_->expand(build_->range(count), {batch_, count});
  }

  Value* first_of_row(Value* numbers) const {
    return build_->with(Op::Mul, spelled_out(rows(numbers)), static_cast<double>(classes_));
  }

  Builder* build_;
  int64_t batch_, classes_;
  bool has_class_boxes_;
  Value* boxes_;
  Value* scores_ = nullptr;
  Value* best_ = nullptr;
  decltype(&gather_rows) pick_ = gather_rows;
};

Value* zero_padding(Builder& build, Value* rows, Value* valid) {
  Ints sizes = valid->sizes().value();
  sizes.resize(rows->rank().value(), 1);
  return build.where(build.reshape(valid, sizes), rows, build.scalar(rows->dtype(), 0));
}

/// From a place among the predictions' classes to the model's own number.
Value* own_labels(Builder& build, Value* classes, const Ints& labels) {
  return labels == iota(std::ssize(labels)) ? classes : build.gather(build.ints(labels), classes);
}

/// The `count` best candidates: their scores, which are -inf unless above the threshold, and their numbers.
const Node& best_candidates(Builder& build, const Candidates& candidates, const NmsOptions& options, int64_t count) {
  Value* scores = candidates.scores(nullptr);
  // A NaN would upset the order of the others.
  Value* keys = build.where(build.op(Op::Greater, {scores, options.score_threshold}), scores,
                            build.scalar(DType::Float32, -infinity));
  return add(build, tail::StableTopK{keys, std::min(count, size_of(scores, 1)), 1});
}

/// The candidates that are detected, [batch, K], and which of these rows are real.
struct Choice {
  tail::Selection rows;
  Value* shortlist = nullptr;   ///< The candidates that the rows are indices into; null is all.
  Value* has_unseen = nullptr;  ///< bool [batch]: a candidate above the threshold was never looked at.
};

Choice choose_by_score(Builder& build, const Candidates& candidates, const NmsOptions& options) {
  const Node& best = best_candidates(build, candidates, options, options.max_detections);
  Value* valid = build.op(Op::Greater, {best.output(0), options.score_threshold});
  return {tail::padded(build, {best.output(1), valid}, options.max_detections)};
}

Choice choose_oriented(Builder& build, Candidates& candidates, bool by_class, const NmsOptions& options) {
  // Ultralytics trains ten cells to find each object, and looks at no more than 30,000 candidates.
  const int64_t limit = options.max_candidates.value_or(std::clamp<int64_t>(10 * options.max_detections, 1000, 30000));
  const int64_t total = size_of(candidates.scores(nullptr), 1), count = std::min(limit, total);
  const Node& best = best_candidates(build, candidates, options, count + 1);
  Value* passes = build.op(Op::Greater, {best.output(0), options.score_threshold});
  Value* shortlist = build.narrow(best.output(1), 1, 0, count);
  candidates.decode_on_demand();
  const tail::Selection kept = add(build, OrientedNms{.boxes = candidates.boxes(shortlist),
                                                      .valid = build.narrow(passes, 1, 0, count),
                                                      .labels = by_class ? candidates.classes(shortlist) : nullptr,
                                                      .iou_threshold = options.iou_threshold,
                                                      .capacity = options.max_detections});
  return {kept, shortlist, count < total ? build.reshape(build.narrow(passes, 1, count, count + 1), {-1}) : nullptr};
}

Choice choose_upright(Builder& build, const Predictions& predictions, Candidates& candidates,
                      const NmsOptions& options) {
  const int64_t batch = size_of(predictions.scores, 0), classes = std::ssize(predictions.labels);
  Value* scores = candidates.scores(nullptr);
  Value* shortlist = nullptr;
  if (options.max_candidates && *options.max_candidates < size_of(scores, 1)) {
    const Node& best = best_candidates(build, candidates, options, *options.max_candidates);
    scores = best.output(0);
    shortlist = best.output(1);
    candidates.decode_on_demand();
  }
  tail::Selection selection{};
  if (classes == 1 || options.class_agnostic) {
    selection = add(build, tail::BoundedNms{.boxes = candidates.boxes(shortlist),
                                            .scores = build.reshape(scores, {batch, 1, -1}),
                                            .iou_threshold = options.iou_threshold,
                                            .score_threshold = options.score_threshold,
                                            .capacity = options.max_detections});
  } else {
    tail::CombinedNms nms{predictions.boxes,       predictions.scores,     nullptr, options.iou_threshold,
                          options.score_threshold, options.max_detections, classes};
    if (shortlist || options.best_class_only) {
      nms.boxes = build.reshape(candidates.boxes(shortlist), {batch, -1, 1, 4});
      nms.scores = build.reshape(scores, {batch, -1, 1});
      nms.labels = candidates.classes(shortlist);
    }
    selection = add(build, nms);
  }

  return {{build.reshape(selection.indices, {batch, -1}), build.reshape(selection.valid, {batch, -1})}, shortlist};
}

/// Candidates that were left out score no higher than any that went in, so they could only have filled free rows.
Value* overflow_of(Builder& build, Value* has_unseen, Value* count, int64_t capacity) {
  Value* has_lost = build.op(Op::And, {has_unseen, build.with(Op::Less, count, static_cast<double>(capacity))});
  if (size_of(has_lost, 0) == 1) return has_lost;
  return build.with(Op::Greater, build.reduce(Op::ReduceMax, build.cast(has_lost, DType::Float32), {0}, true), 0.5);
}

}  // namespace

Detections detect(Builder& build, const Head& packed, const NmsOptions& options) {
  const Head head = unpacked(build, packed);
  const Predictions predictions = predictions_of(build, head, options);
  Candidates candidates(build, predictions, options.best_class_only);
  const bool by_class = predictions.labels.size() > 1 && !options.class_agnostic;
  const Choice choice = head.labels   ? choose_by_score(build, candidates, options)
                        : head.angles ? choose_oriented(build, candidates, by_class, options)
                                      : choose_upright(build, predictions, candidates, options);
  const auto [places, valid] = choice.rows;
  Value* shortlist = choice.shortlist;
  Value* chosen = shortlist ? gather_rows(build, shortlist, places) : places;
  // What has been computed for the shortlist is not computed again.
  Value* boxes = shortlist ? gather_rows(build, candidates.boxes(shortlist), places) : candidates.boxes(chosen);
  Value* classes = shortlist ? gather_rows(build, candidates.classes(shortlist), places) : candidates.classes(chosen);
  Value* labels =
      head.labels ? gather_rows(build, head.labels, chosen) : own_labels(build, classes, predictions.labels);
  Detections result{.boxes = zero_padding(build, boxes, valid),
                    .scores = zero_padding(build, candidates.scores(chosen), valid),
                    .labels = zero_padding(build, labels, valid),
                    .count = build.reduce(Op::ReduceSum, build.cast(valid, DType::Int32), {1}, false)};
  for (const auto& [name, extra, role] : head.extras) {
    result.extras.push_back({name, zero_padding(build, decode_rows(build, extra, candidates.rows(chosen)), valid)});
  }
  if (choice.has_unseen) result.overflow = overflow_of(build, choice.has_unseen, result.count, options.max_detections);
  return result;
}

Values add_efficient_nms(Builder& build, Value* boxes, Value* scores, const PluginSettings& settings) {
  // The plugin lets a score in at equality, and suppresses at equality. A GPU may flush anything smaller to zero.
  const auto just_above = [](float x) {
    return x == 0 ? std::numeric_limits<float>::min() : std::nextafter(x, HUGE_VALF);
  };
  return build
      .node(operators_of({Plugin::EfficientNms}).front(), {boxes, scores},
            {{"plugin_version", std::string("1")},
             {"background_class", int64_t{-1}},
             {"box_coding", int64_t{0}},
             {"class_agnostic", int64_t{settings.class_agnostic}},
             {"iou_threshold", just_above(settings.iou_threshold)},
             {"max_output_boxes", settings.rows},
             {"score_activation", int64_t{0}},
             {"score_threshold", just_above(settings.score_threshold)}},
            4)
      .outputs();
}

Detections detect_with_plugin(Builder& build, const Head& head, const NmsOptions& options) {
  const std::optional<double> score = scalar_value(options.score_threshold), iou = scalar_value(options.iou_threshold);
  if (!score || !iou) throw RequestError("EfficientNMS_TRT takes constant thresholds only");
  if (head.angles) throw RequestError("EfficientNMS_TRT takes no oriented boxes");
  if (!head.extras.empty()) {
    throw RequestError("EfficientNMS_TRT gives no indices, so ", quote(head.extras[0].name), " cannot be gathered");
  }
  if (options.max_candidates) throw RequestError("EfficientNMS_TRT has a fixed limit, and takes no \"max_candidates\"");

  Predictions predictions = predictions_of(build, head, options);
  const int64_t batch = size_of(head.scores, 0), classes = std::ssize(predictions.labels),
                rows = options.max_detections;
  if (size_of(predictions.boxes, 2) == 1) predictions.boxes = build.reshape(predictions.boxes, {batch, -1, 4});
  if (options.best_class_only && classes > 1) {
    Value* is_best = build.op(Op::Equal, {best_classes(build, predictions.scores, true), build.range(classes)});
    predictions.scores = build.where(is_best, predictions.scores, build.scalar(DType::Float32, *score - 1));
  }

  const Values plugin =
      add_efficient_nms(build, predictions.boxes, predictions.scores,
                        {static_cast<float>(*score), static_cast<float>(*iou), rows, options.class_agnostic});
  Value* count = plugin[0];
  Detections result{plugin[1], plugin[2], plugin[3], build.reshape(count, {batch})};
  if (predictions.labels != iota(classes)) {
    Value* valid = build.op(Op::Less, {build.range(rows), build.cast(count, DType::Int64)});
    result.labels = zero_padding(build, own_labels(build, result.labels, predictions.labels), valid);
  }
  return result;
}

}  // namespace onnxcut::nms
