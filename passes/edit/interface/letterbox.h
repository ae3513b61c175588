#pragma once

#include "onnxcut/ir/model.h"

/// Letterboxing: an image is scaled to fit the network's input, the canvas, with its proportions kept, and the rest of
/// the canvas is filled with grey.
namespace onnxcut {

/// An input that takes an image of fixed size, perhaps after a batch axis.
struct Canvas {
  Value* input = nullptr;
  bool has_channels_first = true;
  int64_t channels = 0, height = 0, width = 0;

  /// Throws RequestError where the input is no such image.
  static Canvas of(Value* input);
};

/// An output whose last axis holds coordinates, in pixels of the canvas.
struct Coordinates {
  size_t output = 0;
  /// A letter for each place along that axis: x and y for points, w and h for lengths, and a dot for anything else.
  std::string columns;
  bool is_clipped = true;  ///< To the image.
};

/// An output that covers the canvas at some resolution. It is resampled to cover the image alone, in the same shape.
struct Map {
  size_t output = 0;
  int64_t height_axis = 0;  ///< The width's is the next.
};

struct Letterboxing {
  Dim height, width;  ///< Of the caller's images.
  /// In the centre, sizes are rounded as Ultralytics does. Otherwise the image goes into the top left corner, and they
  /// are cut off as YOLOX does.
  bool is_centered = true;
  double fill = 114;
  std::vector<Coordinates> coordinates;
  std::vector<Map> maps;
};

/// Callers give uint8 images with their channels last, and get results for those images. The model must take pixels
/// from 0 to 255, and have opset 11. Sizes are computed from the image's shape, so folding fixes them where it is
/// fixed. Returns the new input.
Value* letterbox(Model& model, const Canvas& canvas, const Letterboxing& how);

}  // namespace onnxcut
