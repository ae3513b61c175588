// Walking and printing Dims.
#include <algorithm>
#include <set>

#include "onnxcut/base/text.h"
#include "sym/algebra.h"

namespace onnxcut {
namespace {

using Kind = Atom::Kind;

void visit_symbols(const Dim& dim, const std::function<void(const AtomPtr&)>& visit) {
  for (const Term& term : Algebra::terms(dim)) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Kind::Symbol) visit(atom);
      visit_symbols(atom->a, visit);
      visit_symbols(atom->b, visit);
    }
  }
}

Dim as_dim(const AtomPtr& atom) { return Algebra::sum({{1, {atom}}}); }

Dim substitute_in(const AtomPtr& atom, const std::function<Dim(const Dim&)>& replacement) {
  if (atom->kind == Kind::Symbol) return replacement(as_dim(atom));
  const Dim a = atom->a.substitute(replacement);
  const Dim b = atom->b.substitute(replacement);
  switch (atom->kind) {
    case Kind::FloorDiv: return floor_div(a, b);
    case Kind::Min: return min(a, b);
    case Kind::Max: return max(a, b);
    default: return broadcast(a, b);
  }
}

/// A model may call a size "past + 1". Twice that must not get the name of 2*past + 1: runtimes take equally named
/// sizes to be equal.
bool is_named_like_a_sum(const Symbol& symbol) { return symbol.name.find_first_of("+-/") != std::string::npos; }

std::string operand_text(const Dim& dim) {
  return dim.is_constant() || (dim.symbol() && !is_named_like_a_sum(*dim.symbol())) ? cat(dim) : cat('(', dim, ')');
}

std::string atom_text(const Atom& atom) {
  switch (atom.kind) {
    case Kind::Symbol: return atom.symbol.name.empty() ? "?" : atom.symbol.name;
    case Kind::FloorDiv: return cat("floor(", operand_text(atom.a), '/', operand_text(atom.b), ')');
    case Kind::Min: return cat("min(", atom.a, ", ", atom.b, ')');
    case Kind::Max: return cat("max(", atom.a, ", ", atom.b, ')');
    default: return cat("broadcast(", atom.a, ", ", atom.b, ')');
  }
}

}  // namespace

const Symbol* Dim::symbol() const {
  const Atom* atom = constant_ == 0 ? Algebra::lone_atom(*this) : nullptr;
  return atom && atom->kind == Kind::Symbol ? &atom->symbol : nullptr;
}

std::vector<Dim> Dim::symbols() const {
  std::vector<Dim> found;
  std::set<uint64_t> seen;
  visit_symbols(*this, [&](const AtomPtr& atom) {
    if (seen.insert(atom->serial).second) found.push_back(as_dim(atom));
  });
  return found;
}

bool Dim::depends_on(Origin origin) const {
  bool found = false;
  visit_symbols(*this, [&](const AtomPtr& atom) { found = found || atom->symbol.origin == origin; });
  return found;
}

Dim Dim::substitute(const std::function<Dim(const Dim&)>& replacement) const {
  Dim result = constant_;
  for (const Term& term : Algebra::terms(*this)) {
    Dim value = term.coefficient;
    for (const AtomPtr& atom : term.factors) value = value * substitute_in(atom, replacement);
    result = result + value;
  }
  return result;
}

Dim product(const Shape& dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

std::optional<std::vector<int64_t>> constants(const Shape& dims) {
  if (!std::ranges::all_of(dims, &Dim::is_constant)) return std::nullopt;
  std::vector<int64_t> numbers(dims.size());
  std::ranges::transform(dims, numbers.begin(), Algebra::offset);
  return numbers;
}

Shape to_dims(const std::vector<int64_t>& numbers) { return {numbers.begin(), numbers.end()}; }

std::string to_string(const Dim& dim) {
  std::string text;
  const auto append = [&text](const std::string& part) {
    text += text.empty() ? part : part[0] == '-' ? " - " + part.substr(1) : " + " + part;
  };
  for (const Term& term : Algebra::terms(dim)) {
    std::vector<std::string> factors;
    const bool is_product = term.coefficient != 1 || term.factors.size() > 1;
    for (const AtomPtr& atom : term.factors) {
      factors.push_back(is_product && is_named_like_a_sum(atom->symbol) ? cat('(', atom_text(*atom), ')')
                                                                        : atom_text(*atom));
    }
    append(cat(term.coefficient == 1    ? ""
               : term.coefficient == -1 ? "-"
                                        : cat(term.coefficient, '*'),
               join(factors, "*")));
  }
  if (text.empty() || Algebra::offset(dim) != 0) append(cat(Algebra::offset(dim)));
  return text;
}

std::string to_string(const Shape& dims) { return cat('[', join(dims, ","), ']'); }

}  // namespace onnxcut
