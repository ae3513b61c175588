#include "onnxcut/datum/datum.h"

namespace onnxcut {

Datum::Datum() = default;
Datum::Datum(bool flag) : value_(flag) {}
Datum::Datum(int64_t number) : value_(number) {}
Datum::Datum(double number) : value_(number) {}
Datum::Datum(std::string text) : value_(std::move(text)) {}
Datum::Datum(const char* text) : value_(std::string(text)) {}
Datum::Datum(List items) : value_(std::move(items)) {}
Datum::Datum(Map entries) : value_(std::move(entries)) {}
Datum::Datum(const Datum&) = default;
Datum::Datum(Datum&&) noexcept = default;
Datum& Datum::operator=(const Datum&) = default;
Datum& Datum::operator=(Datum&&) noexcept = default;
Datum::~Datum() = default;

std::optional<double> Datum::number() const {
  if (const auto* whole = as<int64_t>()) return static_cast<double>(*whole);
  if (const auto* real = as<double>()) return *real;
  return std::nullopt;
}

Datum::List Datum::items() const {
  if (const auto* list = as<List>()) return *list;
  return {*this};
}

const Datum* Datum::find(std::string_view key) const {
  if (const auto* entries = as<Map>()) {
    for (const Entry& entry : *entries) {
      if (entry.key == key) return &entry.value;
    }
  }
  return nullptr;
}

bool Datum::operator==(const Datum& other) const { return value_ == other.value_; }

}  // namespace onnxcut
