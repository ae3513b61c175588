// Conversions between a Tensor's elements and plain numbers.
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "onnxcut/base/error.h"
#include "onnxcut/tensor/tensor.h"

namespace onnxcut {
namespace {

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(double number) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(number));
    const uint32_t to_nearest_even = 0x7fffU + (wide >> 16U & 1U);
    bits = std::isnan(number) ? 0x7fc0 : static_cast<uint16_t>((wide + to_nearest_even) >> 16U);
  }
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }
};

// Any byte but zero is true, which C++'s own bool does not allow.
struct Boolean {
  uint8_t byte = 0;

  Boolean() = default;
  explicit Boolean(double number) : byte(number != 0 ? 1 : 0) {}
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

template <class Visitor>
auto visit_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    case DType::Float16: return visit(_Float16{});
    case DType::BFloat16: return visit(BFloat16{});
    case DType::Bool: return visit(Boolean{});
    case DType::Int8: return visit(int8_t{});
    case DType::Int16: return visit(int16_t{});
    case DType::Int32: return visit(int32_t{});
    case DType::Int64: return visit(int64_t{});
    case DType::UInt8: return visit(uint8_t{});
    case DType::UInt16: return visit(uint16_t{});
    case DType::UInt32: return visit(uint32_t{});
    case DType::UInt64: return visit(uint64_t{});
    default: throw InputError("elements of type ", dtype, " are not plain numbers");
  }
}

// Integers wrap; a float that no integer can hold saturates.
template <class To, class From>
To convert(From from) {
  if constexpr (std::is_same_v<To, From> || (std::is_integral_v<To> && std::is_integral_v<From>)) {
    return static_cast<To>(from);
  } else if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    const auto number = static_cast<double>(from);
    if (number >= static_cast<double>(Limits::max())) return Limits::max();
    return number > static_cast<double>(Limits::min()) ? static_cast<To>(number) : Limits::min();
  } else {
    return static_cast<To>(static_cast<double>(from));
  }
}

template <class Number>
std::vector<Number> decode(const Tensor& tensor) {
  return visit_type(tensor.dtype(), [&tensor]<class Element>(Element) {
    std::vector<Number> numbers(tensor.byte_size() / sizeof(Element));
    tensor.lend([&numbers](std::string_view bytes) {
      for (size_t i = 0; i < numbers.size(); ++i) {
        Element element;
        std::memcpy(&element, bytes.data() + i * sizeof(Element), sizeof(Element));  // A file need not align them.
        numbers[i] = convert<Number>(element);
      }
    });
    return numbers;
  });
}

template <class Number>
std::string encode(DType dtype, const std::vector<Number>& numbers) {
  return visit_type(dtype, [&numbers]<class Element>(Element) {
    std::string bytes(numbers.size() * sizeof(Element), '\0');
    for (size_t i = 0; i < numbers.size(); ++i) {
      const auto element = convert<Element>(numbers[i]);
      std::memcpy(&bytes[i * sizeof(Element)], &element, sizeof(Element));
    }
    return bytes;
  });
}

}  // namespace

Tensor Tensor::from_ints(DType dtype, Ints shape, const Ints& values) {
  return {dtype, std::move(shape), encode(dtype, values)};
}

Tensor Tensor::from_doubles(DType dtype, Ints shape, const std::vector<double>& values) {
  return {dtype, std::move(shape), encode(dtype, values)};
}

Ints Tensor::ints() const { return decode<int64_t>(*this); }

std::vector<double> Tensor::doubles() const { return decode<double>(*this); }

}  // namespace onnxcut
