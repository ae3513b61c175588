#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace onnxcut {

/// The ends of int64 stand for no bound at all.
inline constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();

struct Interval {
  int64_t low = 0;
  int64_t high = unbounded;
};

/// Why a size is not a number.
enum class Origin : uint8_t {
  Input,    ///< It is a dimension of a graph input.
  Data,     ///< It depends on the values in a tensor.
  Unknown,  ///< We cannot tell, as after a custom operator.
};

/// A size that is known only at run time. Two symbols are equal only where they are the same object.
struct Symbol {
  Origin origin = Origin::Unknown;
  std::string name;  ///< The model's own name for it, if any.
  Interval bounds;
  uint32_t source = 0;  ///< The id of the Value whose shape first had it; see `Model::value`.
};

/// Thrown by arithmetic whose result leaves int64, divides by zero, or grows too long to be of use.
struct DimOverflow : std::overflow_error {
  DimOverflow() : std::overflow_error("a size overflows") {}
};

/// An integer expression over symbols, in a canonical form: `==` means provably equal, and `!=` means nothing.
class Dim {
 public:
  Dim(int64_t number = 0) : constant_(number) {}  // NOLINT(google-explicit-constructor)
  /// A new symbol, equal to no other.
  explicit Dim(Symbol symbol);

  bool is_constant() const { return !terms_; }
  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(constant_); }
  /// The symbol that this is, if it is just one.
  const Symbol* symbol() const;
  /// Each symbol that occurs in it, once.
  std::vector<Dim> symbols() const;
  bool depends_on(Origin origin) const;
  Interval bounds() const;

  /// With each symbol replaced by what `replacement` returns for it.
  Dim substitute(const std::function<Dim(const Dim& symbol)>& replacement) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  /// An arbitrary order for maps, the same in every run. For sizes, see `provably_le`.
  friend std::strong_ordering order(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || order(a, b) == 0);
  }

  struct Less {
    bool operator()(const Dim& a, const Dim& b) const { return order(a, b) < 0; }
  };

 private:
  friend struct Algebra;
  struct Terms;

  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

using Shape = std::vector<Dim>;

/// The divisor must not be negative.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
/// a / b, where b divides every term of a.
std::optional<Dim> exact_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The size that two broadcast sizes give: b where a is 1, else a.
Dim broadcast(const Dim& a, const Dim& b);
Dim product(const Shape& dims);

/// False means "no, or unknown".
bool provably_le(const Dim& a, const Dim& b);
bool provably_lt(const Dim& a, const Dim& b);
bool provably_ne(const Dim& a, const Dim& b);

/// The numbers, where all are constant.
std::optional<std::vector<int64_t>> constants(const Shape& dims);
Shape to_dims(const std::vector<int64_t>& numbers);

/// Such as "2*batch + 1". A symbol without a name is "?".
std::string to_string(const Dim& dim);
/// Such as "[batch,3,?]".
std::string to_string(const Shape& dims);

}  // namespace onnxcut
