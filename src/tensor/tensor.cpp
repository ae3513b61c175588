#include "onnxcut/tensor/tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "onnxcut/base/error.h"
#include "tensor/storages.h"

namespace onnxcut {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is used as it lies");

int64_t element_count(const Ints& sizes) {
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t size : sizes) {
    is_empty = is_empty || size == 0;
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count)) {
      throw InputError("the shape [", join(sizes, ","), size < 0 ? "] has a negative size" : "] overflows");
    }
  }
  return is_empty ? 0 : count;
}

size_t byte_size(DType dtype, const Ints& sizes) {
  int64_t bits = 0;
  if (__builtin_mul_overflow(element_count(sizes), bit_width(dtype), &bits)) {
    throw InputError("the shape [", join(sizes, ","), "] overflows");
  }
  return (static_cast<size_t>(bits) + 7) / 8;
}

Ints iota(int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Tensor Tensor::stored(DType dtype, Ints shape, std::shared_ptr<const Storage> storage) {
  // The length of a type from the future cannot be checked, and it passes through.
  const size_t wanted = bit_width(dtype) > 0 ? onnxcut::byte_size(dtype, shape) : storage->size();
  if (storage->size() != wanted) {
    throw InputError("a tensor of ", dtype, '[', join(shape, ","), "] needs ", wanted, " bytes but has ",
                     storage->size());
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.storage_ = std::move(storage);
  return tensor;
}

Tensor::Tensor(DType dtype, Ints shape, std::string bytes)
    : Tensor(stored(dtype, std::move(shape), std::make_shared<OwnedBytes>(std::move(bytes)))) {}

Tensor Tensor::mapped(DType dtype, Ints shape, std::shared_ptr<const MappedFile> file, std::string_view bytes) {
  return stored(dtype, std::move(shape), std::make_shared<MappedBytes>(std::move(file), bytes));
}

Tensor Tensor::deferred(DType dtype, Ints shape, Producer producer) {
  constexpr size_t small_tensor_bytes = 16 << 10;  // Below this, deferring costs more than it saves.
  const size_t size = onnxcut::byte_size(dtype, shape);
  const Tensor tensor = stored(dtype, std::move(shape), std::make_shared<DeferredBytes>(size, std::move(producer)));
  return size > small_tensor_bytes ? tensor : Tensor(dtype, tensor.shape_, tensor.bytes());
}

Tensor Tensor::from_strings(Ints shape, std::vector<std::string> strings) {
  if (std::ssize(strings) != element_count(shape)) {
    throw InputError("a tensor of shape [", join(shape, ","), "] has ", strings.size(), " strings");
  }
  return stored(DType::String, std::move(shape), std::make_shared<StringElements>(std::move(strings)));
}

size_t Tensor::byte_size() const { return storage_ ? storage_->size() : 0; }

bool Tensor::is_deferred() const { return dynamic_cast<const DeferredBytes*>(storage()) != nullptr; }

void Tensor::stream(const Storage::Reader& consume) const {
  if (storage_) storage_->stream(consume);
}

void Tensor::lend(const Storage::Reader& read) const {
  if (!storage_) return read({});
  storage_->lend([&](std::string_view bytes) {
    read(bytes);
    storage_->release(bytes);
  });
}

void Tensor::copy_to(std::span<char> buffer) const {
  if (buffer.size() != byte_size()) throw std::logic_error("a tensor is read as another type than its own");
  if (!buffer.empty()) storage_->copy_to(buffer);
}

std::string Tensor::bytes() const {
  std::string result(byte_size(), '\0');
  copy_to(result);
  return result;
}

std::string Tensor::first_bytes(size_t count) const { return storage_ ? storage_->first_bytes(count) : std::string(); }

const std::vector<std::string>& Tensor::strings() const {
  static const std::vector<std::string> none;
  const auto* elements = dynamic_cast<const StringElements*>(storage());
  return elements ? elements->strings() : none;
}

std::optional<double> Tensor::uniform() const {
  if (!is_plain(dtype_) || size() == 0) return std::nullopt;
  const size_t width = bit_width(dtype_) / 8;
  const auto repeats = [width](std::string_view text) { return text.starts_with(text.substr(width)); };
  const std::string start = first_bytes(is_deferred() ? byte_size() : 64);
  if (!repeats(start)) return std::nullopt;
  const std::string first = start.substr(0, width);
  bool same = true;
  if (start.size() < byte_size()) {
    stream([&](std::string_view piece) { same = same && piece.starts_with(first) && repeats(piece); });
  }
  return same ? std::optional(Tensor(dtype_, {}, first).doubles()[0]) : std::nullopt;
}

Tensor Tensor::reshaped(Ints shape) const {
  if (element_count(shape) != size()) {
    throw InputError("cannot reshape [", join(shape_, ","), "] to [", join(shape, ","), ']');
  }
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_ || byte_size() != other.byte_size()) return false;
  if (storage_ == other.storage_) return true;
  if (dtype_ == DType::String) return strings() == other.strings();
  if (byte_size() == 0) return true;
  bool same = true;
  other.storage_->lend([&](std::string_view rest) {
    stream([&](std::string_view piece) {
      same = same && rest.starts_with(piece);
      other.storage_->release(rest.substr(0, piece.size()));
      rest.remove_prefix(piece.size());
    });
  });
  return same;
}

}  // namespace onnxcut
