#pragma once

#include "nms/family.h"

/// The metadata that Ultralytics' and YOLOv5's exporters write, whose values are Python literals, and what we add.
namespace onnxcut::nms {

struct HeadMetadata {
  std::string task;                          ///< "detect", "segment", "pose", "obb", another of Ultralytics', or empty.
  std::optional<int64_t> classes;            ///< The number of "names".
  int64_t keypoints = 0, keypoint_size = 0;  ///< "kpt_shape"; 0 where there is none.
  bool is_end_to_end = false;                ///< The model was exported to give detections, and no raw head.
  bool is_detr = false;

  bool is_yolo() const;
};

HeadMetadata head_metadata(const Model& model);

/// How many numbers each keypoint has, of so many in all: x, y and perhaps a score. Nothing where both or neither fit.
std::optional<int64_t> keypoint_size(const HeadMetadata& metadata, int64_t channels);

/// For `image_convention`, also in a later run. The first family stays: it is the network's.
void record_family(Model& model, const Family& family);
/// That of the recorded family, or of an export by Ultralytics.
std::optional<ImageConvention> image_convention(const Model& model);

/// Tells Ultralytics' `predict` that the first output holds this head's detections, and which images to feed. It is
/// left out for a model that `predict` would feed wrongly, unless the task is needed to read the columns.
void describe_for_ultralytics(Model& model, const Head& head);

}  // namespace onnxcut::nms
