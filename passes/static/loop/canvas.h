#pragma once

#include <array>

#include "onnxcut/rewrite/builder.h"

/// Pictures that each turn of a loop resizes to a size of its own, then crops and surrounds with zeros. All of that
/// acts on rows and on columns separately, so it is followed as numbers, and in the end done by two MatMuls.
namespace onnxcut {

/// One axis of such a picture. Each Value is float32, and broadcasts to [turns, 1].
struct Strip {
  Value* length = nullptr;
  Value* resized = nullptr;  ///< The length that Resize gave it.
  Value* origin = nullptr;   ///< Where the first resized pixel now lies.
  Value* low = nullptr;      ///< Pixels before this are zero; null where none are.
  Value* high = nullptr;     ///< Likewise from this on.
  double most = 0;           ///< A bound of `length`.
  Value* picks = nullptr;    ///< [turns, n]: the pixels that Gather has taken, in place of the whole length.
};

struct Canvas {
  Value* source = nullptr;  ///< [turns, planes, height, width]; null where all is zero. Padding turns have zeros.
  const Node* resize = nullptr;
  Ints leading;  ///< The sizes before the two strips; their product is `planes`.
  std::array<Strip, 2> strips;
  /// How it has been reshaped.
  enum class Form : uint8_t { Pictures, FlatPlanes, FlatList } form = Form::Pictures;
  /// Element-wise nodes that are yet to be applied, to the few pixels that are read in the end.
  std::vector<const Node*> pending;
};

/// Whether it is still pictures, with nothing but resizing, cropping and zeros done to them.
inline bool is_plain(const Canvas& canvas) { return canvas.form == Canvas::Form::Pictures && canvas.pending.empty(); }

/// strip[start:end], by the rules of Slice.
Strip cropped(Builder& build, Strip strip, Value* start, Value* end);
/// With zeros before and after it; either length may be null.
Strip surrounded(Builder& build, Strip strip, Value* before, Value* after);

/// [turns, planes, height, width]. A strip that has picks must be given their number.
Value* paint(Builder& build, const Canvas& canvas, int64_t height, int64_t width);
/// [turns, planes, n]: the pixels at the n picks of both strips, taken as pairs.
Value* sample(Builder& build, const Canvas& canvas);
/// [turns, planes]: the largest value of each plane.
Value* maximum(Builder& build, const Canvas& canvas);
/// int64 [turns, planes]: where each flattened plane first has its largest value.
Value* first_maximum(Builder& build, const Canvas& canvas);

}  // namespace onnxcut
