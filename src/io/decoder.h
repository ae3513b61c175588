#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

#include "onnxcut/base/error.h"

/// Reads protobuf's wire format in place. Protobuf's own parser would copy the weights.
namespace onnxcut::io {

/// The bytes are not a protobuf message of the expected kind.
class Malformed : public InputError {
 public:
  using InputError::InputError;
};

/// They end in the middle of a field.
class Truncated : public Malformed {
 public:
  Truncated() : Malformed("a field is longer than what holds it") {}
};

enum class WireType : uint8_t { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

/// Takes a number off the front of `bytes`.
uint64_t take_varint(std::string_view& bytes);

struct Field {
  uint32_t number = 0;
  WireType type = WireType::Varint;
  std::string_view payload;  ///< What follows the tag and the length.
  std::string_view whole;    ///< Tag and all.

  /// Each throws Malformed for a field of another type.
  int64_t integer() const;
  std::string_view bytes() const;
  /// The encoded numbers of a repeated field, whether it is packed or holds just one.
  std::string_view numbers(WireType element) const;

  template <class Consume>
  void for_each_integer(const Consume& consume) const {
    for (std::string_view rest = numbers(WireType::Varint); !rest.empty();) {
      consume(static_cast<int64_t>(take_varint(rest)));
    }
  }
};

/// The fields of a message, for a range-based loop.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  Fields begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }
  bool operator==(std::default_sentinel_t /*end*/) const { return field_.number == 0; }
  const Field& operator*() const { return field_; }
  Fields& operator++();

 private:
  std::string_view rest_;
  Field field_;
};

/// The string or message in the last field of this number; empty where there is none.
std::string_view find_bytes(std::string_view message, uint32_t number);
/// The message less the fields of this number.
std::string without_field(std::string_view message, uint32_t number);

}  // namespace onnxcut::io
