#pragma once

#include "static/loop/canvas.h"
#include "static/lower/lower.h"

namespace onnxcut {

/// Runs all iterations of a loop at once: each value of the body gets a first axis, with one row for each iteration.
class Iterations {
 public:
  /// `counter` is the body's input that numbers the iterations.
  Iterations(Padder& padder, const Axis& iterations, Value* counter);

  void lower(Node& node);
  /// [iterations, ...], for a value of one shape in all iterations.
  Padded results(Value* value);
  /// What the iterations give for this value, each of this shape.
  Padded results(Value* value, const Ints& shape);

 private:
  bool varies(const Value* value) const { return stacks_.contains(value) || canvases_.contains(value); }
  const LoopCanvas* canvas_of(const Value* value) const;
  /// [iterations, ...], also of a value that is the same in every iteration.
  Value* stack(Value* value);
  /// One element of a list of sizes, as float32 that broadcasts to [iterations, 1].
  Value* element(Value* list, int64_t index);
  Ints with_iterations(Ints shape) const;

  // iterations.cpp: tensors of one shape in all iterations.
  Values lower_stacked(const Node& node);
  /// Each iteration reads its own rows of a tensor from outside the loop, which may have padding.
  Value* gather_rows(const Node& node);

  // crops.cpp
  /// A Resize that reads another box of an image in each iteration.
  Value* crop_and_resize(const Node& node);
  /// Images, and for each iteration which of them `image` is.
  std::pair<Value*, Value*> images_behind(Value* image);

  // images.cpp: tensors of another shape in each iteration.
  void lower_image(const Node& node);
  LoopCanvas resize(const Node& node);
  LoopCanvas zeros(const Node& node);
  LoopCanvas relabeled(const Node& node, LoopCanvas canvas) const;
  LoopCanvas crop(const Node& node, LoopCanvas canvas);
  LoopCanvas concat(const Node& node);
  LoopCanvas pick(const Node& node, LoopCanvas canvas);
  LoopCanvas defer(const Node& node) const;
  Value* read_pixels(const Node& node, LoopCanvas canvas);
  Value* measure(const Node& node, const LoopCanvas& canvas);

  Padder& padder_;
  Axis iterations_;
  const Value* counter_;
  std::unordered_map<const Value*, Value*> stacks_;
  std::unordered_map<const Value*, LoopCanvas> canvases_;
};

}  // namespace onnxcut
