#pragma once

#include "nms/head.h"

/// The families of YOLOs, which differ in their heads and in the defaults of their own code for inference.
namespace onnxcut::nms {

/// How an image is prepared for a network.
struct ImageConvention {
  int64_t white = 1;  ///< What a pixel of 255 becomes: 1 or 255.
  bool is_bgr = false;
  bool is_centered = true;  ///< Or else it is letterboxed into the top left corner.

  bool operator==(const ImageConvention&) const = default;
};

struct Family {
  std::string name;
  std::string description;  ///< It follows "The head is".
  Packing packing;
  bool channels_first = false;
  Ints strides;  ///< Where the boxes may need decoding.
  double score_threshold = 0.25, iou_threshold = 0.45;
  bool class_agnostic = false;
  ImageConvention image;
};

const std::vector<Family>& families();
/// Null where there is none of this name.
const Family* find_family(std::string_view name);

struct Identification {
  const Family* family;
  bool channels_first;
};

/// By the way in which the graph computes the head's channels, or else by the exporter's metadata. Shapes prove
/// nothing, since those of the families can be equal. Throws RequestError where neither tells.
Identification identify_family(const Model& model, Value* head);

}  // namespace onnxcut::nms
