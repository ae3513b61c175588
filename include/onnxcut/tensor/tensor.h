#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxcut/tensor/dtype.h"
#include "onnxcut/tensor/storage.h"

namespace onnxcut {

class MappedFile;
using Ints = std::vector<int64_t>;

/// The product of `sizes`. Throws InputError where one is negative or the product overflows.
int64_t element_count(const Ints& sizes);
/// The length of such a tensor's raw data, sub-byte types packed. Throws like `element_count`.
size_t byte_size(DType dtype, const Ints& sizes);
/// 0, 1, ..., count - 1.
Ints iota(int64_t count);

/// An immutable array that is cheap to copy. Its bytes are laid out like ONNX's raw_data, perhaps unaligned; they
/// are owned, lie in a mapped file or in a Storage of your own, or are computed when they are read.
class Tensor {
 public:
  /// Fills the whole of a buffer of `byte_size()`. It may be called many times, and from any thread.
  using Producer = std::function<void(std::span<char>)>;

  Tensor() = default;
  /// These three throw InputError where the number of bytes disagrees with the shape.
  Tensor(DType dtype, Ints shape, std::string bytes);
  static Tensor stored(DType dtype, Ints shape, std::shared_ptr<const Storage> storage);
  static Tensor mapped(DType dtype, Ints shape, std::shared_ptr<const MappedFile> file, std::string_view bytes);
  /// Keeps memory flat when weights change: a large result exists only while it is being read or written.
  static Tensor deferred(DType dtype, Ints shape, Producer producer);
  static Tensor from_strings(Ints shape, std::vector<std::string> strings);
  /// These convert to any plain type.
  static Tensor from_ints(DType dtype, Ints shape, const Ints& values);
  static Tensor from_doubles(DType dtype, Ints shape, const std::vector<double>& values);

  template <class T>
  static Tensor of(Ints shape, const std::vector<T>& values) {
    return {dtype_of<T>(), std::move(shape), {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
  }

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  int64_t size() const { return element_count(shape_); }
  size_t byte_size() const;
  bool is_deferred() const;
  /// Null for a default tensor.
  const Storage* storage() const { return storage_.get(); }

  /// Hands over the bytes in order, in one or more pieces, and keeps none of them resident.
  void stream(const Storage::Reader& consume) const;
  /// Lends all the bytes at once, for the length of the call.
  void lend(const Storage::Reader& read) const;
  /// Copies the bytes into a buffer of `byte_size()`.
  void copy_to(std::span<char> buffer) const;
  std::string bytes() const;
  /// At most the first `count` bytes.
  std::string first_bytes(size_t count) const;
  const std::vector<std::string>& strings() const;
  /// These convert from any plain type.
  Ints ints() const;
  std::vector<double> doubles() const;
  /// The number that every element of a plain, non-empty tensor is, bit for bit. It stops at the first difference.
  std::optional<double> uniform() const;

  /// The elements, whose type must be exactly T.
  template <class T>
  std::vector<T> values() const {
    std::vector<T> result(size());
    copy_to({reinterpret_cast<char*>(result.data()), result.size() * sizeof(T)});
    return result;
  }

  /// The same bytes under another shape.
  Tensor reshaped(Ints shape) const;

  /// The same type, shape and bits.
  bool operator==(const Tensor& other) const;

 private:
  DType dtype_ = DType::Undefined;
  Ints shape_;
  std::shared_ptr<const Storage> storage_;
};

}  // namespace onnxcut
