// Sums, products and exact quotients of Dims, and their canonical form.
#include <algorithm>
#include <atomic>

#include "sym/algebra.h"
#include "sym/sum.h"

namespace onnxcut {
namespace {

constexpr size_t longest_expression = 4096;

int64_t checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw DimOverflow();
  return a;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) throw DimOverflow();
  return a;
}

bool is_infinite(int64_t bound) { return bound == unbounded || bound <= -unbounded; }

int64_t saturated(__int128 bound) { return static_cast<int64_t>(std::clamp<__int128>(bound, -unbounded, unbounded)); }

Interval operator+(Interval a, Interval b) {
  return {a.low <= -unbounded || b.low <= -unbounded ? -unbounded : saturated(__int128{a.low} + b.low),
          a.high == unbounded || b.high == unbounded ? unbounded : saturated(__int128{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  const auto times = [](int64_t x, int64_t y) { return saturated(__int128{x} * y); };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

std::strong_ordering order_atoms(const AtomPtr& x, const AtomPtr& y) {
  if (x == y) return std::strong_ordering::equal;
  if (x->kind != y->kind) return x->kind <=> y->kind;
  if (x->kind == Atom::Kind::Symbol) return x->serial <=> y->serial;
  const auto first = order(x->a, y->a);
  return first != 0 ? first : order(x->b, y->b);
}

bool atom_less(const AtomPtr& x, const AtomPtr& y) { return order_atoms(x, y) < 0; }

// A monomial order, which long division needs.
std::strong_ordering order_factors(const Term& x, const Term& y) {
  if (x.factors.size() != y.factors.size()) return y.factors.size() <=> x.factors.size();
  return std::lexicographical_compare_three_way(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                                                order_atoms);
}

bool term_less(const Term& x, const Term& y) { return order_factors(x, y) < 0; }

Dim scaled(const Dim& dim, int64_t factor) {
  std::vector<Term> terms(Algebra::terms(dim).begin(), Algebra::terms(dim).end());
  for (Term& term : terms) term.coefficient = checked_multiply(term.coefficient, factor);
  return Algebra::sum(std::move(terms), checked_multiply(Algebra::offset(dim), factor));
}

std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms(Algebra::terms(dim).begin(), Algebra::terms(dim).end());
  if (Algebra::offset(dim) != 0) terms.push_back({Algebra::offset(dim), {}});
  return terms;
}

Dim from_atom(Atom atom) {
  if (atom.bounds.low == atom.bounds.high && !is_infinite(atom.bounds.low)) return atom.bounds.low;
  return Algebra::sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

// n - min(n, c) is what x[c:] leaves, and intervals alone would allow it as many rows as x.
std::optional<Interval> bounds_of_remainder(const Term& whole, const Term& head) {
  if (whole.coefficient != 1 || head.coefficient != -1 || whole.factors.size() != 1 || head.factors.size() != 1)
    return std::nullopt;
  const Atom &n = *whole.factors[0], &least = *head.factors[0];
  const bool is_of_n =
      least.kind == Atom::Kind::Min && Algebra::offset(least.a) == 0 && Algebra::lone_atom(least.a) == &n;
  if (!is_of_n || !least.b.is_constant() || least.b.bounds().low < 0) return std::nullopt;
  return Interval{0, n.bounds.high == unbounded ? unbounded : n.bounds.high - least.b.bounds().low};
}

}  // namespace

Dim Algebra::sum(std::vector<Term> terms, int64_t offset) {
  if (!std::ranges::is_sorted(terms, term_less)) std::ranges::sort(terms, term_less);
  auto end = terms.begin();
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (end != terms.begin() && order_factors(end[-1], term) == 0) {
      end[-1].coefficient = checked_add(end[-1].coefficient, term.coefficient);
    } else if (Term& kept = *end++; &kept != &term) {
      kept = std::move(term);
    }
  }
  terms.erase(end, terms.end());
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  Dim dim(offset);
  if (terms.empty()) return dim;
  Dim::Terms result{.list = std::move(terms), .bounds = {0, 0}};
  for (const Term& term : result.list) {
    Interval bounds = {term.coefficient, term.coefficient};
    for (const AtomPtr& factor : term.factors) {
      bounds = bounds * factor->bounds;
      result.length += factor->length;
    }
    result.bounds = result.bounds + bounds;
  }
  if (const auto tight = result.list.size() == 2 ? bounds_of_remainder(result.list[0], result.list[1]) : std::nullopt)
    result.bounds = *tight;
  if (result.length > longest_expression) throw DimOverflow();
  dim.terms_ = std::make_shared<const Dim::Terms>(std::move(result));
  return dim;
}

Dim Algebra::atom(Atom::Kind kind, const Dim& a, const Dim& b, Interval bounds) {
  // Nesting counts for much, since comparisons recurse through it.
  constexpr size_t cost_of_nesting = 8;
  return from_atom({.kind = kind, .bounds = bounds, .length = length(a) + length(b) + cost_of_nesting, .a = a, .b = b});
}

const Atom* Algebra::lone_atom(const Dim& dim) {
  const auto list = terms(dim);
  return list.size() == 1 && list[0].coefficient == 1 && list[0].factors.size() == 1 ? list[0].factors[0].get()
                                                                                     : nullptr;
}

Dim::Dim(Symbol symbol) {
  static std::atomic<uint64_t> serial = 0;
  *this =
      from_atom({.kind = Atom::Kind::Symbol, .bounds = symbol.bounds, .symbol = std::move(symbol), .serial = ++serial});
}

Interval Dim::bounds() const {
  const Interval offset = {constant_, constant_};
  return terms_ ? terms_->bounds + offset : offset;
}

std::strong_ordering order(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
  const auto x = Algebra::terms(a);
  const auto y = Algebra::terms(b);
  return std::lexicographical_compare_three_way(x.begin(), x.end(), y.begin(), y.end(), [](auto& left, auto& right) {
    return left.coefficient != right.coefficient ? left.coefficient <=> right.coefficient : order_factors(left, right);
  });
}

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t offset = checked_add(a.constant_, b.constant_);
  if (a.is_constant() || b.is_constant()) {
    Dim shifted = a.is_constant() ? b : a;
    shifted.constant_ = offset;
    return shifted;
  }
  std::vector<Term> terms;
  terms.reserve(Algebra::terms(a).size() + Algebra::terms(b).size());
  std::ranges::merge(Algebra::terms(a), Algebra::terms(b), std::back_inserter(terms), term_less);
  return Algebra::sum(std::move(terms), offset);
}

Dim sum_of(const std::vector<Dim>& dims) {
  std::vector<Term> terms;
  int64_t offset = 0;
  for (const Dim& dim : dims) {
    offset = checked_add(offset, Algebra::offset(dim));
    std::ranges::copy(Algebra::terms(dim), std::back_inserter(terms));
  }
  return Algebra::sum(std::move(terms), offset);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? scaled(b, a.constant_) : scaled(a, b.constant_);
  if (Algebra::terms(a).size() * Algebra::terms(b).size() > longest_expression) throw DimOverflow();
  std::vector<Term> terms;
  const std::vector<Term> right = all_terms(b);
  for (const Term& x : all_terms(a)) {
    for (const Term& y : right) {
      terms.push_back({checked_multiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors), atom_less);
    }
  }
  return Algebra::sum(std::move(terms));
}

std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return a * -1;
  const Term divisor = all_terms(b).front();
  Dim quotient;
  for (Dim rest = a; rest != 0;) {
    const Term lead = all_terms(rest).front();
    if (lead.coefficient < -unbounded || lead.coefficient % divisor.coefficient != 0) return std::nullopt;
    if (!std::ranges::includes(lead.factors, divisor.factors, atom_less)) return std::nullopt;
    Term part{lead.coefficient / divisor.coefficient, {}};
    std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(part.factors), atom_less);
    const Dim step = Algebra::sum({std::move(part)});
    quotient = quotient + step;
    rest = rest - step * b;
  }
  return quotient;
}

}  // namespace onnxcut
