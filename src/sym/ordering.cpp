// Floor division, minimum and maximum of Dims, and proofs of their order.
#include <algorithm>
#include <numeric>
#include <set>

#include "sym/algebra.h"

namespace onnxcut {
namespace {

using Kind = Atom::Kind;

int64_t floor_quotient(int64_t a, int64_t positive) { return a / positive - (a % positive < 0 ? 1 : 0); }

Dim floor_div_by_number(const Dim& a, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> part;
  int64_t common = divisor;
  for (const Term& term : Algebra::terms(a)) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      part.push_back(term);
      common = std::gcd(common, term.coefficient % divisor);
    }
  }
  Dim quotient = Algebra::sum(std::move(whole), floor_quotient(Algebra::offset(a), divisor));
  if (part.empty()) return quotient;
  const int64_t remainder = Algebra::offset(a) % divisor;
  for (Term& term : part) term.coefficient /= common;
  const Dim rest = Algebra::sum(std::move(part), (remainder < 0 ? remainder + divisor : remainder) / common);
  divisor /= common;
  // (x // c + k) // d = (x + k * c) // (c * d)
  if (const Atom* inner = Algebra::lone_atom(rest); inner && inner->kind == Kind::FloorDiv && inner->b.is_constant()) {
    return quotient + floor_div(inner->a + inner->b * Algebra::offset(rest), inner->b * divisor);
  }
  const auto [low, high] = rest.bounds();
  const Interval bounds = {low <= -unbounded ? low : floor_quotient(low, divisor),
                           high == unbounded ? high : floor_quotient(high, divisor)};
  return quotient + Algebra::atom(Kind::FloorDiv, rest, divisor, bounds);
}

// Intervals alone cannot show that min(n, 5) <= n, so this opens up to `depth` atoms.
bool is_non_negative(const Dim& dim, int depth) {
  if (dim.bounds().low >= 0) return true;
  if (depth == 0 || dim.bounds().high < 0) return false;
  for (const Term& term : Algebra::terms(dim)) {
    const Atom& atom = *term.factors[0];
    const bool divides_by_number = atom.kind == Kind::FloorDiv && atom.b.is_constant();
    if (term.factors.size() > 1 || (atom.kind != Kind::Min && atom.kind != Kind::Max && !divides_by_number)) continue;
    const Dim rest = dim - Algebra::sum({term});
    if (divides_by_number) {
      const Dim least = term.coefficient > 0 ? atom.a - atom.b + 1 : atom.a;
      return is_non_negative(rest * atom.b + least * term.coefficient + atom.b - 1, depth - 1);
    }
    const bool needs_both = (term.coefficient > 0) == (atom.kind == Kind::Min);
    const bool first = is_non_negative(rest + atom.a * term.coefficient, depth - 1);
    return first == needs_both ? is_non_negative(rest + atom.b * term.coefficient, depth - 1) : first;
  }
  return false;
}

Dim extreme(Kind kind, const Dim& a, const Dim& b) {
  const bool least = kind == Kind::Min;
  if (provably_le(a, b)) return least ? a : b;
  if (provably_le(b, a)) return least ? b : a;
  // A number comes second, so that min(min(x, 5), 3) is seen to be min(x, 3).
  if (a.is_constant() || (!b.is_constant() && order(b, a) < 0)) return extreme(kind, b, a);
  const Atom* inner = Algebra::offset(a) == 0 ? Algebra::lone_atom(a) : nullptr;
  if (inner && inner->kind == kind && inner->b.is_constant() && b.is_constant()) {
    return extreme(kind, inner->a, extreme(kind, inner->b, b));
  }
  const auto pick = [least](int64_t x, int64_t y) { return least ? std::min(x, y) : std::max(x, y); };
  return Algebra::atom(kind, a, b, {pick(a.bounds().low, b.bounds().low), pick(a.bounds().high, b.bounds().high)});
}

void collect_broadcast_operands(const Dim& dim, std::set<Dim, Dim::Less>& operands) {
  const Atom* atom = Algebra::offset(dim) == 0 ? Algebra::lone_atom(dim) : nullptr;
  if (!atom || atom->kind != Kind::Broadcast) {
    operands.insert(dim);
    return;
  }
  collect_broadcast_operands(atom->a, operands);
  collect_broadcast_operands(atom->b, operands);
}

// Whether `part` is min(whole, c) for a constant c. Broadcasting it with `whole` then gives `whole`.
bool shortens(const Dim& part, const Dim& whole) {
  const int64_t most = part.bounds().high;
  return part != whole && most >= 1 && most < unbounded && min(whole, most) == part;
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  if (const auto divisor = b.constant()) {
    if (*divisor <= 0) throw DimOverflow();
    return floor_div_by_number(a, *divisor);
  }
  if (const auto exact = exact_div(a, b)) return *exact;
  const Interval bounds = {std::min<int64_t>(a.bounds().low, 0), std::max<int64_t>(a.bounds().high, 0)};
  return Algebra::atom(Kind::FloorDiv, a, b, bounds);
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a - 1, b) + 1; }

Dim min(const Dim& a, const Dim& b) { return extreme(Kind::Min, a, b); }

Dim max(const Dim& a, const Dim& b) { return extreme(Kind::Max, a, b); }

Dim broadcast(const Dim& a, const Dim& b) {
  if (b == 1 || a == b) return a;
  if (a == 1 || b.is_constant()) return b;
  if (provably_ne(a, 1) || shortens(b, a)) return a;
  if (provably_ne(b, 1) || shortens(a, b)) return b;
  // Neither order nor repetition matters, so the canonical form is a chain of the distinct operands, sorted.
  std::set<Dim, Dim::Less> operands;
  collect_broadcast_operands(a, operands);
  collect_broadcast_operands(b, operands);
  std::optional<Dim> chain;
  for (const Dim& operand : operands) {
    if (std::ranges::any_of(operands, [&](const Dim& whole) { return shortens(operand, whole); })) continue;
    const int64_t most = std::max(chain.value_or(0).bounds().high, operand.bounds().high);
    chain = chain ? Algebra::atom(Kind::Broadcast, *chain, operand, {0, most}) : operand;
  }
  return chain.value_or(a);
}

bool provably_le(const Dim& a, const Dim& b) {
  const Interval x = a.bounds(), y = b.bounds();
  if (x.high <= y.low) return true;
  if (x.low > y.high) return false;
  try {
    constexpr int atoms_opened = 5;
    return is_non_negative(b - a, atoms_opened);
  } catch (const DimOverflow&) {
    return false;
  }
}

bool provably_lt(const Dim& a, const Dim& b) {
  if (a.bounds().high < b.bounds().low) return true;
  return !(a.is_constant() && b.is_constant()) && Algebra::offset(a) < unbounded && provably_le(a + 1, b);
}

bool provably_ne(const Dim& a, const Dim& b) { return provably_lt(a, b) || provably_lt(b, a); }

}  // namespace onnxcut
