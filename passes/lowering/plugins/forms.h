#pragma once

#include "onnxcut/rewrite/builder.h"
#include "opset/expand.h"

/// Each plugin's settings, and the nodes that compute its outputs. The constructors throw Refusal for a node whose
/// results cannot be reproduced, and `build` then always succeeds.
namespace onnxcut::lowering {

/// EfficientNMS_TRT looks at this many pairs of a box and a class, on all GPUs but those of Jetson TX1 and TX2.
inline constexpr int64_t efficient_nms_candidates = 5000;

/// An attribute that the plugin has no default for.
template <class T>
T required(const Node& plugin, std::string_view name) {
  const T* value = plugin.find<T>(name);
  if (!value) throw Refusal("it lacks the attribute ", quote(name), ", or has it in another type");
  return *value;
}

/// The first two inputs of a plugin for NMS.
struct NmsOperands {
  explicit NmsOperands(const Node& plugin);

  Value* boxes(Builder& build) const;   ///< float32 [batch, count, sets, 4]
  Value* scores(Builder& build) const;  ///< float32 [batch, count, classes]

  const Node* node;
  int64_t batch, count, sets, classes;
};

/// EfficientNMS_TRT
class EfficientNms {
 public:
  explicit EfficientNms(const Node& plugin);
  Values build(Builder& build) const;

 private:
  Value* corners(Builder& build) const;
  float lowest_score() const;

  const Node* node_;
  NmsOperands in_;
  float score_threshold_, iou_threshold_;
  bool takes_logits_;
};

/// BatchedNMS_TRT, BatchedNMSDynamic_TRT, and TRTBatchedNMS, which mmdeploy derived from them.
class BatchedNms {
 public:
  explicit BatchedNms(const Node& plugin);
  Values build(Builder& build) const;

 private:
  Value* compared_boxes(Builder& build, Value* boxes) const;
  Value* candidate_mask(Builder& build, Value* scores) const;

  const Node* node_;
  NmsOperands in_;
  bool is_mmdeploy_;
  float score_threshold_, iou_threshold_;
  int64_t background_, top_k_, rows_;
  bool clips_, counts_end_pixel_;
};

/// MMCVRoiAlign
class MmcvRoiAlign {
 public:
  /// The first in which RoiAlign has `aligned` boxes.
  static constexpr int64_t opset_with_half_pixel = 16;

  MmcvRoiAlign(const Node& plugin, int64_t opset);
  Values build(Builder& build) const;

  /// Whether the opset's RoiAlign cannot express the node, which must then be written out in simpler operators.
  static bool needs_newer_opset(const Node& plugin, int64_t opset);

 private:
  const Node* node_;
  bool takes_maximum_;
};

}  // namespace onnxcut::lowering
