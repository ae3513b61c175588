#include "onnxcut/tensor/tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "onnxcut/base/error.h"
#include "onnxcut/base/mapped_file.h"

namespace onnxcut {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is used as it lies");

namespace {

// Below this, deferring or releasing costs more than it saves.
constexpr size_t small_bytes = 16 << 10;
constexpr size_t piece_bytes = 4 << 20;

void require_length(DType dtype, const Ints& shape, size_t length) {
  const size_t wanted = byte_size(dtype, shape);
  if (length == wanted) return;
  throw InputError("a tensor of ", dtype, '[', join(shape, ","), "] needs ", wanted, " bytes but has ", length);
}

}  // namespace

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

struct Tensor::Storage {
  std::string owned;
  std::shared_ptr<const MappedFile> file;
  std::string_view in_file;
  Producer producer;
  std::vector<std::string> strings;

  std::string_view view() const { return file ? in_file : owned; }
  void release(std::string_view part) const {
    if (file && in_file.size() > small_bytes) file->release(part);
  }
};

Tensor::Tensor(DType dtype, Ints shape, Storage storage)
    : dtype_(dtype), shape_(std::move(shape)), storage_(std::make_shared<Storage>(std::move(storage))) {}

Tensor::Tensor(DType dtype, Ints shape, std::string bytes)
    : Tensor(dtype, std::move(shape), Storage{.owned = std::move(bytes)}) {
  // The length of a type from the future cannot be checked, and it passes through.
  if (bit_width(dtype_) > 0) require_length(dtype_, shape_, storage_->owned.size());
}

Tensor Tensor::mapped(DType dtype, Ints shape, std::shared_ptr<const MappedFile> file, std::string_view bytes) {
  if (bit_width(dtype) > 0) require_length(dtype, shape, bytes.size());
  return {dtype, std::move(shape), Storage{.file = std::move(file), .in_file = bytes}};
}

Tensor Tensor::deferred(DType dtype, Ints shape, Producer producer) {
  Tensor tensor(dtype, std::move(shape), Storage{.producer = std::move(producer)});
  return tensor.byte_size() > small_bytes ? tensor : Tensor(dtype, tensor.shape_, tensor.bytes());
}

Tensor Tensor::from_strings(Ints shape, std::vector<std::string> strings) {
  if (std::ssize(strings) != element_count(shape)) {
    throw InputError("a tensor of shape [", join(shape, ","), "] has ", strings.size(), " strings");
  }
  return {DType::String, std::move(shape), Storage{.strings = std::move(strings)}};
}

size_t Tensor::byte_size() const {
  if (!storage_) return 0;
  return is_deferred() ? onnxcut::byte_size(dtype_, shape_) : storage_->view().size();
}

bool Tensor::is_deferred() const { return storage_ && storage_->producer; }

void Tensor::stream(const std::function<void(std::string_view)>& consume) const {
  const size_t total = byte_size();
  if (is_deferred()) {
    const auto buffer = std::make_unique_for_overwrite<char[]>(total);  // NOLINT(modernize-avoid-c-arrays)
    storage_->producer({buffer.get(), total});
    consume({buffer.get(), total});
    return;
  }
  for (size_t done = 0; done < total; done += piece_bytes) {
    const std::string_view piece = storage_->view().substr(done, piece_bytes);
    consume(piece);
    storage_->release(piece);
  }
}

void Tensor::copy_to(std::span<char> buffer) const {
  if (buffer.size() != byte_size()) throw std::logic_error("a tensor is read as another type than its own");
  if (buffer.empty()) return;
  if (is_deferred()) {
    storage_->producer(buffer);
    return;
  }
  char* next = buffer.data();
  stream([&next](std::string_view piece) { next = std::ranges::copy(piece, next).out; });
}

std::string Tensor::bytes() const {
  std::string result(byte_size(), '\0');
  copy_to(result);
  return result;
}

std::string Tensor::first_bytes(size_t count) const {
  if (!storage_ || is_deferred()) return bytes().substr(0, count);
  const std::string_view part = storage_->view().substr(0, count);
  std::string result(part);
  storage_->release(part);
  return result;
}

const std::vector<std::string>& Tensor::strings() const { return storage_->strings; }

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
  if (other.is_deferred()) return *this == Tensor(dtype_, shape_, other.bytes());
  bool same = true;
  size_t done = 0;
  stream([&](std::string_view piece) {
    const std::string_view theirs = other.storage_->view().substr(done, piece.size());
    same = same && piece == theirs;
    other.storage_->release(theirs);
    done += piece.size();
  });
  return same;
}

}  // namespace onnxcut
