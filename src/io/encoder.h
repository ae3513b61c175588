#pragma once

#include "io/decoder.h"
#include "io/rope.h"

namespace onnxcut::io {

/// Writes protobuf's wire format into a rope.
class Encoder {
 public:
  void integer(uint32_t number, int64_t value) {
    tag(number, WireType::Varint);
    rope_.append(varint(static_cast<uint64_t>(value)));
  }

  void real(uint32_t number, float value) {
    tag(number, WireType::Fixed32);
    rope_.append({reinterpret_cast<const char*>(&value), sizeof value});
  }

  void bytes(uint32_t number, std::string_view value) {
    tag(number, WireType::Bytes);
    rope_.append(varint(value.size()));
    rope_.append(value);
  }

  void bytes(uint32_t number, const Tensor& value) {
    message(number, [&] { rope_.append(value); });
  }

  void bytes_if_any(uint32_t number, std::string_view value) {
    if (!value.empty()) bytes(number, value);
  }

  /// A field that holds whatever `write_fields` writes.
  template <class Write>
  void message(uint32_t number, const Write& write_fields) {
    tag(number, WireType::Bytes);
    const Rope::Mark start = rope_.mark();
    write_fields();
    rope_.insert(start, varint(rope_.size() - start.offset));
  }

  /// Fields that are serialized already.
  void raw(std::string_view fields) { rope_.append(fields); }

  Rope take() { return std::move(rope_); }

 private:
  static std::string varint(uint64_t number) {
    std::string digits;
    for (; number >= 0x80; number >>= 7) digits += static_cast<char>(number | 0x80);
    digits += static_cast<char>(number);
    return digits;
  }

  void tag(uint32_t number, WireType type) { rope_.append(varint(number << 3 | static_cast<uint32_t>(type))); }

  Rope rope_;
};

/// The fields that `write(encoder)` writes.
template <class Write>
std::string encode(const Write& write) {
  Encoder out;
  write(out);
  return out.take().flatten();
}

}  // namespace onnxcut::io
