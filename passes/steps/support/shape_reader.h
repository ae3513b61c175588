#pragma once

#include "onnxcut/datum/datum.h"
#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Reads the sizes that recipes and flags spell. A word is a symbolic dimension: the same word, the same symbol.
/// Every call throws InputError where the spelling is wrong.
class ShapeReader {
 public:
  /// Words that the model's inputs use mean what they mean there.
  explicit ShapeReader(const Model* model = nullptr) : model_(model) {}

  /// A number, a word, or -1 or "?" for a size of no name.
  Dim dim(const Datum& written);
  /// A list of those, or text such as "batch,3,640,640".
  Shape shape(const Datum& written);
  /// "float32" or "float32:1,100,4".
  Type type(const std::string& written);

 private:
  const Model* model_;
  std::vector<Dim> symbols_;
};

/// Whether a shape is proven to be as `written`: there a size of no name is any size, and a word any one size.
bool has_shape(const Shape& shape, const Shape& written);

}  // namespace onnxcut
