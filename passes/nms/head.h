#pragma once

#include "nms/boxes.h"

namespace onnxcut::nms {

/// A tensor that is to become an output.
struct NamedValue {
  std::string name;
  Value* value;
  OutputRole role;
};

/// What a detector predicts, before NMS. All is float32 but for the extras, and all is of static shape.
struct Head {
  Value* boxes = nullptr;       ///< [batch, n, sets, 4]: one set of boxes, or one for each class.
  Value* scores = nullptr;      ///< [batch, n, classes]
  Value* objectness = nullptr;  ///< [batch, n, 1], or null.
  Value* angles = nullptr;      ///< [batch, n, 1] in radians, where the boxes are oriented.
  /// [batch, n], where the model has selected its detections itself. It then has one score for each, and needs no NMS.
  Value* labels = nullptr;
  std::vector<NamedValue> extras;  ///< [batch, n, ...]: gathered along with the boxes.
  std::vector<NamedValue> kept;    ///< Passed on as they are.
  bool has_batch_axis = true;      ///< Whether the model's own tensors have one.
};

enum class ScoreLayout : uint8_t {
  Auto,          ///< Whichever one fits the boxes.
  BoxesClasses,  ///< [batch, n, classes] or [n, classes]
  ClassesBoxes,  ///< [batch, classes, n] or [classes, n]
  Boxes,         ///< [batch, n] or [n]
};

/// Throws RequestError where the shapes are not static, or fit together in no way or in several.
Head head_of(Builder& build, Value* boxes, Value* scores, ScoreLayout layout, bool has_background);

/// `tensor`, which holds one number for each of the head's boxes, as [batch, n, 1]. Errors call it `what`.
Value* one_for_each_box(Builder& build, const Head& head, Value* tensor, std::string_view what);

/// `tensor` holds something for each of the head's boxes, along its first or its last axis but for the batch.
void add_extra(Builder& build, Head& head, std::string name, Value* tensor);

/// The first channels of a packed head. Mask coefficients, keypoints or an angle may follow.
enum class Packing : uint8_t { BoxClasses, BoxObjectnessClasses, BoxScoreLabel };

/// `named`, or else the model's only output of rank 3. Throws RequestError where that is no packed head of fixed shape.
Value* find_packed_head(const Graph& graph, Value* named);

/// One tensor that holds all that is predicted for each box.
struct PackedHead {
  Value* tensor = nullptr;
  Packing packing = Packing::BoxClasses;
  bool classes_first = false;
  std::optional<int64_t> classes;  ///< By default, read off the graph.
  Ints strides;                    ///< Of the grids that the boxes are relative to, unless the graph decodes them.
};

/// Throws RequestError where the model has no such head.
Head unpack(Builder& build, const PackedHead& packed);

/// The sizes of a tensor that NMS is to read. Throws RequestError where they are not fixed.
Ints fixed_sizes(const Value* tensor);

}  // namespace onnxcut::nms
