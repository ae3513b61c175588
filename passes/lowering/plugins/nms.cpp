#include <algorithm>
#include <cmath>

#include "ir/plugins.h"
#include "lowering/plugins/forms.h"
#include "lowering/shapes.h"
#include "lowering/sorted_nms.h"
#include "nms/detections.h"
#include "tail/operators.h"

namespace onnxcut::lowering {
namespace {

Value* number(Builder& build, double x) { return build.scalar(DType::Float32, x); }

/// Greater than this is at least `x`. A runtime may flush numbers closer to zero.
float just_below(float x) { return x == 0 ? -std::numeric_limits<float>::min() : std::nextafter(x, -HUGE_VALF); }

}  // namespace

NmsOperands::NmsOperands(const Node& plugin) : node(&plugin) {
  if (!inputs_have_elements(plugin)) throw Refusal("its inputs are empty");
  Ints box_sizes = plugin.input(0)->sizes().value(), score_sizes = plugin.input(1)->sizes().value();
  if (box_sizes.size() == 3) box_sizes.insert(box_sizes.begin() + 2, 1);
  if (score_sizes.size() == 4 && score_sizes[3] == 1) score_sizes.pop_back();
  const auto fits = [&](int64_t box_sets) { return box_sizes == Ints{score_sizes[0], score_sizes[1], box_sets, 4}; };
  if (score_sizes.size() != 3 || !(fits(1) || fits(score_sizes[2])))
    throw Refusal("its boxes, ", *plugin.input(0)->shape(), ", do not fit its scores, ", *plugin.input(1)->shape());
  batch = score_sizes[0];
  count = score_sizes[1];
  sets = box_sizes[2];
  classes = score_sizes[2];
}

Value* NmsOperands::boxes(Builder& build) const {
  return build.reshape(build.cast(node->input(0), DType::Float32), {batch, count, sets, 4});
}

Value* NmsOperands::scores(Builder& build) const {
  return build.reshape(build.cast(node->input(1), DType::Float32), {batch, count, classes});
}

EfficientNms::EfficientNms(const Node& plugin)
    : node_(&plugin),
      in_(plugin),
      score_threshold_(required<float>(plugin, "score_threshold")),
      iou_threshold_(required<float>(plugin, "iou_threshold")),
      takes_logits_(plugin.get_int("score_activation") != 0) {
  if (required<int64_t>(plugin, "max_output_boxes") < 1) throw Refusal("'max_output_boxes' is not positive");
  if (!(iou_threshold_ > 0)) throw Refusal("an 'iou_threshold' of 0 suppresses even boxes that lie apart");
  if (const int64_t coding = plugin.get_int("box_coding"); coding != 0 && coding != 1)
    throw Refusal("'box_coding' is neither 0 nor 1");
  if (in_.classes == 1 && plugin.get_int("background_class") == 0) throw Refusal("its only class is the background");
  const std::optional<Ints> anchors = plugin.input(2) ? plugin.input(2)->sizes() : std::nullopt;
  if (anchors && anchors != Ints{1, in_.count, 4} && anchors != Ints{in_.batch, in_.count, 4})
    throw Refusal("its anchors, ", *plugin.input(2)->shape(), ", do not fit its boxes");
}

Value* EfficientNms::corners(Builder& build) const {
  const bool has_centers = node_->get_int("box_coding") == 1;
  Value* boxes = in_.boxes(build);
  if (node_->input(2)) {
    Value* anchors = build.reshape(build.cast(node_->input(2), DType::Float32), {-1, in_.count, 1, 4});
    if (!has_centers) {
      Value* offsets = build.concat(ordered_corners(build, boxes), 3);
      return build.op(Op::Add, {offsets, build.concat(ordered_corners(build, anchors), 3)});
    }
    Value* unit = columns(build, anchors, 2, 4);
    Value* shift = build.op(Op::Mul, {columns(build, boxes, 0, 2), unit});
    boxes = build.concat({build.op(Op::Add, {shift, columns(build, anchors, 0, 2)}),
                          build.op(Op::Mul, {unit, build.op(Op::Exp, {columns(build, boxes, 2, 4)})})},
                         3);
  }
  return nms::to_corners(build, boxes, has_centers ? nms::BoxFormat::Cxcywh : nms::BoxFormat::Xyxy);
}

// The plugin compares logits as they are, in the type of its inputs.
float EfficientNms::lowest_score() const {
  constexpr float lowest_logit = -32768;
  float lowest = score_threshold_;
  if (takes_logits_) lowest = lowest <= 0 ? lowest_logit : lowest >= 1 ? HUGE_VALF : std::log(lowest / (1 - lowest));
  return static_cast<float>(Tensor::from_doubles(node_->input(1)->dtype(), {}, {lowest}).doubles().front());
}

Values EfficientNms::build(Builder& build) const {
  const int64_t background = node_->get_int("background_class"), rows = node_->get_int("max_output_boxes");
  // It lets a score in at equality, and suppresses at equality.
  nms::NmsOptions options{.class_agnostic = node_->get_int("class_agnostic") != 0,
                          .score_threshold = number(build, just_below(lowest_score())),
                          .iou_threshold = number(build, std::min(just_below(iou_threshold_), 1.0F)),
                          .max_candidates = efficient_nms_candidates,
                          .max_detections = rows};
  if (background >= 0 && background < in_.classes) options.background_class = background;
  nms::Detections found = nms::detect(build, {.boxes = corners(build), .scores = in_.scores(build)}, options);
  Value* count = build.reshape(found.count, {in_.batch, 1});
  if (takes_logits_) {
    Value* valid = build.op(Op::Less, {arange(build, rows, DType::Int32), count});
    found.scores = build.where(valid, build.op(Op::Sigmoid, {found.scores}), number(build, 0));
  }
  return {count, found.boxes, found.scores, found.labels};
}

BatchedNms::BatchedNms(const Node& plugin)
    : node_(&plugin),
      in_(plugin),
      is_mmdeploy_(plugin_of(plugin.op()) == Plugin::MmdeployNms),
      score_threshold_(required<float>(plugin, is_mmdeploy_ ? "score_threshold" : "scoreThreshold")),
      iou_threshold_(required<float>(plugin, is_mmdeploy_ ? "iou_threshold" : "iouThreshold")),
      background_(is_mmdeploy_ ? plugin.get_int("background_label_id")
                               : required<int64_t>(plugin, "backgroundLabelId")),
      top_k_(is_mmdeploy_ ? plugin.get_int("topk") : required<int64_t>(plugin, "topK")),
      rows_(required<int64_t>(plugin, is_mmdeploy_ ? "keep_topk" : "keepTopK")),
      clips_(plugin.get_int(is_mmdeploy_ ? "clip_boxes" : "clipBoxes") != 0),
      counts_end_pixel_(!is_mmdeploy_ && required<int64_t>(plugin, "isNormalized") == 0) {
  if (is_mmdeploy_ && (top_k_ <= 0 || top_k_ > in_.count)) top_k_ = in_.count;
  if (rows_ < 1 || rows_ > top_k_)
    throw Refusal("it keeps ", rows_, " of ", top_k_, " boxes, and the plugin then leaves its outputs unwritten");
  top_k_ = std::min(top_k_, in_.count);
  if (const auto classes = required<int64_t>(plugin, is_mmdeploy_ ? "num_classes" : "numClasses");
      classes != in_.classes)
    throw Refusal("it is set to ", classes, " classes, and its scores have ", in_.classes);
  if (!is_mmdeploy_ && in_.sets != (required<int64_t>(plugin, "shareLocation") != 0 ? 1 : in_.classes))
    throw Refusal("'shareLocation' does not fit its boxes, ", *plugin.input(0)->shape());
  if (!(score_threshold_ >= 0)) throw Refusal("a negative score threshold sorts padding in among the detections");
  if (!(iou_threshold_ >= 0)) throw Refusal("a negative IoU threshold suppresses even boxes that lie apart");
  if (counts_end_pixel_ && plugin.get_int("caffeSemantics") == 0)
    throw Refusal("without 'isNormalized' and 'caffeSemantics' it adds 1 to the sides of boxes but not of overlaps");
  constexpr int64_t mantissa_bits = 10;
  if (const int64_t bits = plugin.get_int("scoreBits");
      plugin.input(1)->dtype() == DType::Float16 && bits > 0 && bits <= mantissa_bits)
    throw Refusal("with 'scoreBits' it sorts float16 scores by ", bits, " bits alone");
}

// Boxes of which NonMaxSuppression finds the overlaps that the plugin does.
Value* BatchedNms::compared_boxes(Builder& build, Value* boxes) const {
  if (!is_mmdeploy_ && !counts_end_pixel_) return boxes;
  const Values ordered = ordered_corners(build, boxes);
  // For mmdeploy, a box whose corners are swapped is empty.
  if (is_mmdeploy_) return build.concat({columns(build, boxes, 0, 2), ordered[1]}, 2);
  return build.concat({ordered[0], build.with(Op::Add, ordered[1], 1)}, 2);
}

// bool, broadcastable to [batch, classes, count]: each class's `top_k_` best boxes, and none of the background's.
// Null is all.
Value* BatchedNms::candidate_mask(Builder& build, Value* scores) const {
  Value* valid = nullptr;
  if (top_k_ < in_.count) {
    // A NaN would upset the order of the others.
    Value* keys = build.where(build.with(Op::Greater, scores, score_threshold_), scores, number(build, -1));
    const Node& best = add(build, tail::StableTopK{keys, top_k_, 2});
    Value* last_key = columns(build, best.output(0), top_k_ - 1, top_k_);
    Value* last_place = build.cast(columns(build, best.output(1), top_k_ - 1, top_k_), DType::Int32);
    Value* is_later = build.op(Op::Greater, {arange(build, in_.count, DType::Int32), last_place});
    Value* wins_tie = build.op(Op::And, {build.op(Op::Equal, {keys, last_key}), build.op(Op::Not, {is_later})});
    valid = build.op(Op::Or, {build.op(Op::Greater, {keys, last_key}), wins_tie});
  }
  if (background_ < 0 || background_ >= in_.classes) return valid;
  Ints flags(in_.classes, 1);
  flags[background_] = 0;
  Value* is_object = build.constant(Tensor::from_ints(DType::Bool, {1, in_.classes, 1}, flags));
  return valid ? build.op(Op::And, {valid, is_object}) : is_object;
}

// The survivors are listed class by class, so that equal scores come out in the plugin's order.
Values BatchedNms::build(Builder& build) const {
  const int64_t batch = in_.batch, count = in_.count, lists = batch * in_.sets, capacity = std::min(rows_, top_k_);
  // A class with boxes of its own counts as an image.
  Value* boxes = in_.boxes(build);
  boxes = build.reshape(in_.sets > 1 ? build.transpose(boxes, {0, 2, 1, 3}) : boxes, {lists, count, 4});
  Value* scores = build.transpose(in_.scores(build), {0, 2, 1});
  Value* valid = candidate_mask(build, scores);
  if (valid && in_.sets > 1)
    valid = build.reshape(build.expand(valid, {batch, in_.classes, size_of(valid, 2)}), {lists, 1, -1});
  const tail::Selection kept =
      add(build, tail::BoundedNms{.boxes = compared_boxes(build, boxes),
                                  .scores = build.reshape(scores, {lists, -1, count}),
                                  .valid = valid,
                                  .iou_threshold = number(build, std::min(iou_threshold_, 1.F)),
                                  .score_threshold = number(build, score_threshold_),
                                  .capacity = capacity});

  // A pair is class * count + box.
  Value* first_pairs =
      build.with(Op::Mul, build.reshape(build.range(in_.classes), {-1, 1}), static_cast<double>(count));
  Value* pairs = build.op(Op::Add, {build.reshape(kept.indices, {batch, in_.classes, capacity}), first_pairs});
  pairs = build.reshape(pairs, {batch, -1});
  Value* keys = build.where(build.reshape(kept.valid, {batch, -1}),
                            nms::gather_rows(build, build.reshape(scores, {batch, -1}), pairs), number(build, 0));
  if (const int64_t missing = rows_ - size_of(keys, 1); missing > 0) {
    keys = build.concat({keys, build.filled(DType::Float32, {batch, missing}, 0)}, 1);
    pairs = build.concat({pairs, build.filled(DType::Int64, {batch, missing}, 0)}, 1);
  }
  const Node& best = add(build, tail::StableTopK{keys, rows_, 1});
  Value* is_real = build.with(Op::Greater, best.output(0), 0);
  pairs = nms::gather_rows(build, pairs, best.output(1));
  Value* classes = build.with(Op::Div, pairs, static_cast<double>(count));
  Value* rows =
      in_.sets > 1 ? pairs : build.op(Op::Sub, {pairs, build.with(Op::Mul, classes, static_cast<double>(count))});
  Value* found = nms::gather_rows(build, build.reshape(boxes, {batch, -1, 4}), rows);
  found = build.where(build.reshape(is_real, {batch, rows_, 1}), clips_ ? build.clip(found, 0, 1) : found,
                      number(build, 0));
  const auto or_none = [&](Value* indices) { return build.where(is_real, indices, build.scalar_int(-1)); };
  if (is_mmdeploy_)
    return {build.concat({found, build.reshape(best.output(0), {batch, rows_, 1})}, 2), or_none(classes),
            or_none(rows)};
  const bool keeps_axis = plugin_of(node_->op()) == Plugin::BatchedNmsDynamic;
  return {build.reduce(Op::ReduceSum, build.cast(is_real, DType::Int32), {1}, keeps_axis), found, best.output(0),
          or_none(classes)};
}

}  // namespace onnxcut::lowering
