#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "onnxcut/base/text.h"

namespace onnxcut {

/// Plain data, as a recipe or a report holds it: nothing, a flag, a number, text, a list, or named entries in order.
class Datum {
 public:
  struct Entry;
  using List = std::vector<Datum>;
  using Map = std::vector<Entry>;

  // NOLINTBEGIN(google-explicit-constructor)
  Datum();
  Datum(bool flag);
  Datum(int64_t number);
  template <std::integral Integer>
  Datum(Integer number) : Datum(static_cast<int64_t>(number)) {}
  Datum(double number);
  Datum(std::string text);
  Datum(const char* text);
  Datum(List items);
  Datum(Map entries);
  // NOLINTEND(google-explicit-constructor)
  Datum(const Datum&);
  Datum(Datum&&) noexcept;
  Datum& operator=(const Datum&);
  Datum& operator=(Datum&&) noexcept;
  ~Datum();

  template <class Range>
  static Datum list_of(const Range& items) {
    return List(items.begin(), items.end());
  }

  bool is_null() const { return value_.index() == 0; }
  /// Null where it holds something else. T is bool, int64_t, double, std::string, List or Map.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&value_);
  }
  /// An integer or a fraction, as a double.
  std::optional<double> number() const;
  /// A list's items, or else itself alone.
  List items() const;
  /// A map's entry; null where there is none.
  const Datum* find(std::string_view key) const;

  bool operator==(const Datum& other) const;

 private:
  std::variant<std::monostate, bool, int64_t, double, std::string, List, Map> value_;
};

struct Datum::Entry {
  std::string key;
  Datum value;
  bool operator==(const Entry&) const = default;
};

/// Far above any real recipe.
inline constexpr size_t max_recipe_bytes = size_t{4} << 20;
inline constexpr size_t max_recipe_nesting = 32;

/// Reads JSON with comments, within the limits above. Throws InputError, on a duplicate key too.
Datum parse_json(std::string_view text);
/// ASCII only. A negative `indent` gives one line.
std::string to_json(const Datum& datum, int indent = 2);

}  // namespace onnxcut
