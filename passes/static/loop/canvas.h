#pragma once

#include <array>

#include "tail/tensors.h"

/// Images that each iteration of a loop resizes to a size of its own, then crops and surrounds with zeros. All of
/// that acts on rows and on columns separately, so it is followed as numbers, and in the end done by two MatMuls.
namespace onnxcut {

/// One axis of such an image. Each Value is float32, and broadcasts to [iterations, 1].
struct Extent {
  Value* length = nullptr;
  Value* resized = nullptr;  ///< The length that Resize gave it.
  Value* origin = nullptr;   ///< Where the first resized pixel now lies.
  Value* low = nullptr;      ///< Pixels before this are zero; null where none are.
  Value* high = nullptr;     ///< Likewise from this on.
  double most = 0;           ///< A bound of `length`.
  Value* picks = nullptr;    ///< [iterations, n]: the pixels that Gather has taken, in place of the whole length.
};

/// The images of all iterations, described by their source and what has been done to it.
struct LoopCanvas {
  Value* source = nullptr;  ///< [iterations, planes, height, width]; null where all is zero. Iterations that are
                            ///< padding have zeros.
  const Node* resize = nullptr;
  Ints leading;  ///< The sizes before the two extents; their product is `planes`.
  std::array<Extent, 2> extents;
  /// How the images have been reshaped: not at all, each plane into a list, or all planes into one list.
  enum class Form : uint8_t { Images, FlatPlanes, FlatList } form = Form::Images;
  /// Element-wise nodes that are yet to be applied, to the few pixels that are read in the end.
  std::vector<const Node*> pending;
};

/// Whether the canvas still holds images, with nothing but resizing, cropping and zeros done to them.
inline bool is_plain(const LoopCanvas& canvas) {
  return canvas.form == LoopCanvas::Form::Images && canvas.pending.empty();
}

/// axis[start:end], by the rules of Slice.
Extent cropped(Builder& build, Extent extent, Value* start, Value* end);
/// With zeros before and after it; either length may be null.
Extent surrounded(Builder& build, Extent extent, Value* before, Value* after);

/// [iterations, planes, height, width]. An extent that has picks must be given their number.
Value* paint(Builder& build, const LoopCanvas& canvas, int64_t height, int64_t width);
/// [iterations, planes, n]: the pixels at the n picks of both extents, taken as pairs.
Value* sample(Builder& build, const LoopCanvas& canvas);
/// [iterations, planes]: the largest value of each plane.
Value* maximum(Builder& build, const LoopCanvas& canvas);
/// int64 [iterations, planes]: where each flattened plane first has its largest value.
Value* first_maximum(Builder& build, const LoopCanvas& canvas);

}  // namespace onnxcut
