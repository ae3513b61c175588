#include "io/decoder.h"

namespace onnxcut::io {
namespace {

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) throw Truncated();
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

void expect(const Field& field, WireType type) {
  if (field.type != type) throw Malformed("field ", field.number, " is of the wrong type");
}

}  // namespace

uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < 10; ++i) {
    if (i == bytes.size()) throw Truncated();
    const auto byte = static_cast<uint8_t>(bytes[i]);
    number |= uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return number;
    }
  }
  throw Malformed("a number is too long");
}

int64_t Field::integer() const {
  expect(*this, WireType::Varint);
  std::string_view rest = payload;
  return static_cast<int64_t>(take_varint(rest));
}

std::string_view Field::bytes() const {
  expect(*this, WireType::Bytes);
  return payload;
}

std::string_view Field::numbers(WireType element) const {
  if (type != WireType::Bytes) expect(*this, element);
  const size_t width = element == WireType::Fixed32 ? 4 : element == WireType::Fixed64 ? 8 : 1;
  if (payload.size() % width != 0) throw Malformed("a list ends in the middle of a number");
  return payload;
}

Fields& Fields::operator++() {
  field_.number = 0;
  if (rest_.empty()) return *this;
  const std::string_view start = rest_;
  const uint64_t tag = take_varint(rest_);
  if (tag < 8 || tag > UINT32_MAX) throw Malformed("a field has no valid number");
  field_.type = static_cast<WireType>(tag & 7);
  switch (field_.type) {
    case WireType::Varint: {
      const std::string_view digits = rest_;
      take_varint(rest_);
      field_.payload = digits.substr(0, digits.size() - rest_.size());
      break;
    }
    case WireType::Fixed64: field_.payload = take(rest_, 8); break;
    case WireType::Fixed32: field_.payload = take(rest_, 4); break;
    case WireType::Bytes: field_.payload = take(rest_, take_varint(rest_)); break;
    default: throw Malformed("a field has no valid type");
  }
  field_.number = static_cast<uint32_t>(tag >> 3);
  field_.whole = start.substr(0, start.size() - rest_.size());
  return *this;
}

std::string_view find_bytes(std::string_view message, uint32_t number) {
  std::string_view found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field.bytes();
  }
  return found;
}

std::string without_field(std::string_view message, uint32_t number) {
  std::string rest;
  for (const Field& field : Fields(message)) {
    if (field.number != number) rest += field.whole;
  }
  return rest;
}

}  // namespace onnxcut::io
