#pragma once

#include "static/loop/canvas.h"
#include "static/lower/lower.h"

namespace onnxcut {

/// Runs all turns of a loop at once: each value of the body gets a first axis, with one row for each turn.
class Turns {
 public:
  /// `counter` is the body's input that numbers the turns.
  Turns(Padder& padder, const Axis& turns, Value* counter);

  void lower(Node& node);
  /// [turns, ...], for a value of one shape in all turns.
  Padded results(Value* value);
  /// What the turns give for this value, each of this shape.
  Padded results(Value* value, const Ints& shape);

 private:
  bool varies(const Value* value) const { return stacks_.contains(value) || canvases_.contains(value); }
  const Canvas* canvas_of(const Value* value) const;
  /// [turns, ...], also of a value that is the same in every turn.
  Value* stack(Value* value);
  /// One element of a list of sizes, as float32 that broadcasts to [turns, 1].
  Value* element(Value* list, int64_t index);
  Ints with_turns(Ints shape) const;

  // turns.cpp: tensors of one shape in all turns.
  Values lower_stacked(const Node& node);
  Value* elementwise(const Node& node);
  Value* gather(const Node& node);
  Value* slice(const Node& node);

  // pictures.cpp: tensors of another shape in each turn.
  void lower_picture(const Node& node);
  Canvas resize(const Node& node);
  Canvas zeros(const Node& node);
  Canvas relabeled(const Node& node, Canvas canvas) const;
  Canvas crop(const Node& node, Canvas canvas);
  Canvas concat(const Node& node);
  Canvas pick(const Node& node, Canvas canvas);
  Canvas defer(const Node& node) const;
  Value* read_pixels(const Node& node, Canvas canvas);
  Value* measure(const Node& node, const Canvas& canvas);

  Padder& padder_;
  Axis turns_;
  const Value* counter_;
  std::unordered_map<const Value*, Value*> stacks_;
  std::unordered_map<const Value*, Canvas> canvases_;
};

}  // namespace onnxcut
