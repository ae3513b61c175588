#pragma once

#include "edit/interface/letterbox.h"

/// Which of a detector's outputs depend on where the image lies on the canvas.
namespace onnxcut {

/// What the user says of outputs, by their places. It adds to what their roles say.
struct NamedOutputs {
  std::vector<size_t> boxes, masks;
  std::optional<std::vector<size_t>> keypoints;  ///< An empty list says that there are none.
  std::string box_format;                        ///< As the step `nms` spells it.
  std::optional<int64_t> keypoint_size;
};

struct SpatialOutputs {
  std::vector<Coordinates> coordinates;
  std::vector<Map> maps;
  bool has_masks_in_boxes = false;  ///< Each such mask covers its box, and would no longer if the box were clipped.
};

/// By the outputs' roles, by the names that the steps `nms` and `name_detections` give, and by Ultralytics' metadata.
/// Throws RequestError where these do not tell.
SpatialOutputs find_spatial_outputs(const Model& model, const Canvas& canvas, const NamedOutputs& named);

}  // namespace onnxcut
