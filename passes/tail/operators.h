#pragma once

#include "tail/tensors.h"

/// Internal operators for a detector's tail. `--static` and the `nms` step emit them, so that a target lowers what they
/// mean and need not read it back from ONNX nodes. No rule of the simplifier looks inside them, and none is ever saved.
///
/// All operands have static shapes. A result with a `capacity` has that many rows: the real ones, then padding, which a
/// second result, `valid`, tells apart.
namespace onnxcut::tail {

struct Operators {
  Op bounded_nms, combined_nms, compact, stable_top_k, pyramid_roi_align;
};
/// Registers them on first use.
const Operators& operators();

/// The standard operator that does a tail operator's main work; any other operator is its own counterpart.
Op counterpart_of(Op op);
inline bool is_tail_operator(Op op) { return counterpart_of(op) != op; }

struct Selection {
  Value* indices;  ///< int64; in range for padding too.
  Value* valid;    ///< bool, of the same shape.

  Values values() const { return {indices, valid}; }
};

/// NonMaxSuppression over boxes of which some are padding, with `capacity` rows for each image and class.
struct BoundedNms {
  Value* boxes = nullptr;            ///< float32 [batch, n, 4]
  Value* scores = nullptr;           ///< float32 [batch, classes, n]
  Value* valid = nullptr;            ///< bool, broadcastable to the scores; null where all are. Padding may hold NaN.
  Value* iou_threshold = nullptr;    ///< Of one element; null is 0.
  Value* score_threshold = nullptr;  ///< Of one element; null lets every valid box in, even at a score of -inf.
  int64_t capacity = 0;              ///< At least 1.
  bool center_boxes = false;
  /// A finite number that no valid score is below, where one is proven. It saves nodes.
  std::optional<float> score_floor;

  static BoundedNms of(const Node& node);
  bool admits_minus_infinity() const { return !score_floor && !score_threshold; }
};
/// [batch, classes, capacity]: the selected boxes by falling score.
Selection add(Builder& build, const BoundedNms& nms);

/// NMS within each class, and then the best `capacity` survivors of all classes.
struct CombinedNms {
  Value* boxes = nullptr;            ///< float32 [batch, n, 1 or classes, 4], corners
  Value* scores = nullptr;           ///< float32 [batch, n, classes]; with `labels`, [batch, n, 1]
  Value* labels = nullptr;           ///< int64 [batch, n], where each box has one class.
  Value* iou_threshold = nullptr;    ///< Of one element.
  Value* score_threshold = nullptr;  ///< Of one element.
  int64_t capacity = 0;
  int64_t classes = 0;

  static CombinedNms of(const Node& node);
};
/// [batch, capacity]: indices into each image's flattened scores, by falling score and then by rising index.
Selection add(Builder& build, const CombinedNms& nms);

/// The indices of the first `capacity` true elements along an axis of a bool tensor, and then those of the false ones.
struct Compact {
  Value* mask = nullptr;
  int64_t capacity = 0;
  int64_t axis = 0;  ///< Not negative.

  static Compact of(const Node& node);
};
Selection add(Builder& build, const Compact& compact);

/// A sorted TopK whose consumers rely on what ONNX promises and many runtimes do not keep: of equal values, the one
/// with the lower index comes first.
struct StableTopK {
  Value* keys = nullptr;
  int64_t k = 0;
  int64_t axis = 0;  ///< Not negative.
  bool largest = true;

  static StableTopK of(const Node& node);
};
/// Its outputs are the values and their indices.
Node& add(Builder& build, const StableTopK& top_k);

/// RoiAlign over feature maps of several sizes, as if they were padded to one size and stacked on the batch axis.
struct PyramidRoiAlign {
  /// The padding repeats the feature map's edges.
  struct Level {
    Value* features = nullptr;  ///< [images, channels, height, width]
    int64_t top = 0, left = 0, bottom = 0, right = 0;
  };
  std::vector<Level> levels;
  Value* boxes = nullptr;          ///< [rows, 4], in the padded feature map.
  Value* batch_indices = nullptr;  ///< [rows], into the stack.
  Attributes sampling;             ///< RoiAlign's attributes.

  /// A RoiAlign node is a pyramid of one level.
  static PyramidRoiAlign of(const Node& node);
  /// The shape of the stacked levels: images, channels, height, width.
  Ints stacked_sizes() const;
};
Value* add(Builder& build, const PyramidRoiAlign& pyramid);

}  // namespace onnxcut::tail
