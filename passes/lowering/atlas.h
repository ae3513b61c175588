#pragma once

#include "tail/operators.h"

/// A pyramid's feature maps packed into pages of one size, so that a MatMul for a box need read only one page.
namespace onnxcut::lowering {

struct Atlas {
  /// Where a map lies along one axis.
  struct Span {
    int64_t in_page, in_stack, length;
  };
  struct Map {
    int64_t page;
    Span rows, columns;
  };
  Value* pages;           ///< float32 [pages, channels, height, width], with zeros between the maps.
  std::vector<Map> maps;  ///< By batch index.
};
Atlas atlas_of(Builder& build, const tail::PyramidRoiAlign& pyramid);

/// The boxes in groups of one size, each of which reads one page. Copies of the last box fill the groups up. With a
/// single page the boxes stay as they are, and the tensors are null.
struct Groups {
  int64_t size;
  Value* pages = nullptr;  ///< [groups]
  Value* boxes = nullptr;  ///< [groups * size]: the box in each slot.
  Value* slots = nullptr;  ///< [boxes]: the slot of each box.
};
Groups grouped_by_page(Builder& build, const Atlas& atlas, Value* batch_indices, int64_t largest_size);

}  // namespace onnxcut::lowering
