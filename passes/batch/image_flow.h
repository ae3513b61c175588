#pragma once

#include <set>
#include <unordered_map>

#include "analysis/walks.h"

namespace onnxcut::batch {

/// The axes whose size is not a constant; none for null.
Ints symbolic_axes(const Value* value);

/// How a tensor's numbers for an image differ between a batch and that image alone.
enum class Offset : uint8_t {
  None,
  ImageNumber,  ///< They are computed from the image's place in the batch, which is 0 when it is alone.
  Position,     ///< They are computed from a place or a count among the rows of all images, or from other images.
};

/// Follows the images of a batch through an inferred model whose other input sizes are fixed. There, each symbolic axis
/// runs over the images, or over rows selected from them.
class ImageFlow {
 public:
  explicit ImageFlow(const Model& model);

  /// Whether the size is the number of images.
  bool is_batch(const Dim& size) const;
  /// Whether the size is a multiple of the number of images.
  bool follows_batch(const Dim& size) const;

  /// For a table of indices, the largest offset among its columns.
  Offset offset_of(const Value* value) const;
  /// For a tensor in which image numbers first appear: 1 for each column that holds them, in a shape that broadcasts.
  std::optional<Tensor> image_number_columns(const Value* value) const;
  /// Whether the operand only says where to read or write, or what shape to make.
  static bool is_address(const Node& node, size_t operand);

  /// Why an image's part of the node's results may depend on the other images; nothing if it does not.
  std::optional<std::string> how_it_mixes(const Node& node) const;

 private:
  /// One for the whole tensor, or one for each column of a table of indices.
  using Offsets = std::vector<Offset>;

  Offsets offsets_of(const Node& node, const Value& result) const;
  Offsets inherited_offsets(const Node& node, const Value& result) const;
  Offset offset_of_index(const Dim& size) const;
  bool maps_over_images(const Node& loop) const;
  bool marks_rows(const Node& node) const;
  bool combines_images(const Node& node, const Ints& axes) const;
  bool keeps_images_apart(const Node& node) const;

  std::set<Dim, Dim::Less> batch_symbols_;
  std::unordered_map<const Value*, Offsets> offsets_;
  ValueSet marked_;  // what follows from a node that `marks_rows`
};

}  // namespace onnxcut::batch
