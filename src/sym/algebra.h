#pragma once

#include <absl/container/inlined_vector.h>

#include <span>

#include "onnxcut/sym/dim.h"

/// The inside of a Dim: a polynomial with integer coefficients over atoms.
namespace onnxcut {

struct Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

  Kind kind;
  Interval bounds;
  size_t length = 1;  ///< The atoms in it, written out.
  Dim a, b;
  Symbol symbol;
  uint64_t serial = 0;  ///< Orders symbols by their creation.
};

using AtomPtr = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient;
  absl::InlinedVector<AtomPtr, 2> factors;  ///< Sorted.
};

struct Dim::Terms {
  std::vector<Term> list;  ///< Sorted, highest degree first.
  Interval bounds;         ///< Of their sum, so that Dims which differ by a number can share them.
  size_t length = 0;
};

struct Algebra {
  static std::span<const Term> terms(const Dim& dim) { return dim.terms_ ? dim.terms_->list : std::span<const Term>(); }
  static int64_t offset(const Dim& dim) { return dim.constant_; }
  static size_t length(const Dim& dim) { return dim.terms_ ? dim.terms_->length : 0; }
  /// The atom that `dim` is, but for an added number.
  static const Atom* lone_atom(const Dim& dim);

  /// The canonical form of any list of terms, which may have no factors.
  static Dim sum(std::vector<Term> terms, int64_t offset = 0);
  static Dim atom(Atom::Kind kind, const Dim& a, const Dim& b, Interval bounds);
};

}  // namespace onnxcut
