#pragma once

#include "nms/head.h"

namespace onnxcut::nms {

/// K rows for each image: the detections by falling score, then zeros.
struct Detections {
  Value* boxes = nullptr;          ///< [batch, K, 4]: x1, y1, x2, y2; or [batch, K, 5]: cx, cy, w, h, angle
  Value* scores = nullptr;         ///< [batch, K]
  Value* labels = nullptr;         ///< [batch, K], integers
  Value* count = nullptr;          ///< int32 [batch]
  std::vector<NamedValue> extras;  ///< [batch, K, ...]
  Value* overflow = nullptr;       ///< bool [1], where a limit on the candidates may cost detections.
};

enum class Activation : uint8_t { None, Sigmoid, Softmax };

struct NmsOptions {
  BoxFormat box_format = BoxFormat::Xyxy;
  Activation activation = Activation::None;
  std::optional<int64_t> background_class;  ///< A negative one counts from the end.
  bool class_agnostic = false;
  bool best_class_only = false;
  Value* score_threshold = nullptr;  ///< float32, of one element.
  Value* iou_threshold = nullptr;    ///< Likewise.
  std::optional<int64_t> max_candidates;
  int64_t max_detections = 1;
};

/// In standard operators.
Detections detect(Builder& build, const Head& head, const NmsOptions& options);

/// The thresholds are NonMaxSuppression's, which must be exceeded.
struct PluginSettings {
  float score_threshold, iou_threshold;
  int64_t rows;
  bool class_agnostic = false;
};
/// The counts, boxes, scores and classes that EfficientNMS_TRT finds among corners.
Values add_efficient_nms(Builder& build, Value* boxes, Value* scores, const PluginSettings& settings);

/// With TensorRT's EfficientNMS_TRT. Throws RequestError for what the plugin cannot do.
Detections detect_with_plugin(Builder& build, const Head& head, const NmsOptions& options);

/// The outputs that users expect; docs/nms.md has their shapes.
enum class OutputLayout : uint8_t { Separate, Ultralytics, EfficientNms, MmDeploy, Pinto };

/// Only the layout `Separate` can go without the batch axis. Each call for one graph needs a `count_id` of its own.
std::vector<NamedValue> lay_out(Builder& build, const Detections& detections, OutputLayout layout, bool batch_axis,
                                uint32_t count_id = 0);

/// Makes these the graph's outputs and drops what they do not need. Returns a sentence for each name that was taken.
std::vector<std::string> set_outputs(Graph& graph, const std::vector<NamedValue>& outputs);

/// The outputs of a static detector in the given layout, told apart by type and shape, less the constant ones. Throws
/// RequestError where they are not boxes, scores, labels and a count.
std::vector<NamedValue> outputs_by_role(Builder& build, OutputLayout layout, bool batch_axis);

/// Gives each image input of shape [channels, height, width] a leading axis of 1.
void add_batch_axis_to_images(Builder& build);

}  // namespace onnxcut::nms
