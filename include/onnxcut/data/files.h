#pragma once

#include "onnxcut/tensor/tensor.h"

/// The files in which people keep tensors. All readers throw InputError.
namespace onnxcut {

struct NamedTensor {
  std::string name;  ///< Empty where the file gives none.
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

/// Null where none has that name.
const Tensor* find_tensor(const NamedTensors& tensors, std::string_view name);

/// Far above any real sample, and small enough to refuse a decompression bomb at once.
inline constexpr size_t max_unpacked_bytes = size_t{2} << 30;
inline constexpr size_t max_image_pixels = size_t{1} << 27;

/// The arrays of a NumPy .npz archive, in order. Those saved without a name ("arr_0") get none.
NamedTensors parse_npz(std::string_view bytes);

/// A serialized TensorProto, as in the model zoo's .pb files.
NamedTensor parse_tensor_proto(std::string_view bytes);

/// Whether the file begins like an image, even of a format that `parse_image` refuses.
bool is_image(std::string_view bytes);
/// A JPEG, PNG, WebP, BMP, GIF, JPEG 2000 or Netpbm image as uint8 [height, width, 3], red first, and rotated as
/// its EXIF orientation says. Transparency is dropped.
Tensor parse_image(std::string_view bytes);

/// An .npy, .npz or .pb file, told apart by its contents.
NamedTensors parse_tensors(std::string_view bytes);

}  // namespace onnxcut
