#pragma once

#include <map>
#include <memory>

#include "onnxcut/sym/dim.h"
#include "onnxcut/tensor/tensor.h"

namespace onnxcut::emit {

/// A C expression of type int that is never negative: a constant plus a sum of scaled variables, quotients and
/// remainders. Its arithmetic simplifies with their bounds, so a Reshape of a Transpose costs no division.
class Index {
 public:
  struct Factor {
    Interval bounds;
    size_t depth = 0;  ///< Of the outermost scope in which it is defined.
    bool counts_loop = false;
    // Of a quotient or a remainder.
    std::shared_ptr<const Index> dividend;
    int64_t divisor = 0;
    bool is_remainder = false;
  };
  struct Term {
    Factor factor;
    int64_t scale = 1;
  };

  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  /// `text` is a name or stands in parentheses, and is below `size`.
  static Index variable(const std::string& text, int64_t size, size_t depth, bool counts_loop = false);

  friend Index operator+(Index a, const Index& b);
  friend Index operator*(Index a, int64_t scale);
  Index operator/(int64_t divisor) const { return divide(divisor, false); }
  Index operator%(int64_t divisor) const { return divide(divisor, true); }

  std::optional<int64_t> constant() const { return terms_.empty() ? std::optional(constant_) : std::nullopt; }
  /// By the text of their factors.
  const std::map<std::string, Term>& terms() const { return terms_; }
  Interval bounds() const;
  size_t depth() const;

  friend std::string to_string(const Index& index);

 private:
  Index divide(int64_t divisor, bool keeps_remainder) const;
  void merge_quotient_with_remainder();

  std::map<std::string, Term> terms_;
  int64_t constant_ = 0;
};

/// One index for each axis of a tensor.
using Position = std::vector<Index>;

size_t depth_of(const Position& position);
/// The place in row-major order.
Index flatten(const Position& position, const Ints& sizes);
/// Where an operand of these sizes is read, after broadcasting.
Position broadcast_to_operand(const Position& position, const Ints& sizes);

}  // namespace onnxcut::emit
