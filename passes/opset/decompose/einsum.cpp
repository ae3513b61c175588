// Einsum as a chain of products of two operands.
#include <algorithm>

#include "ops/einsum.h"
#include "opset/decompose/decompose.h"
#include "opset/decompose/extent.h"
#include "opset/expand.h"

namespace onnxcut::decompose {
namespace {

constexpr double most_intermediate_elements = 1 << 26;

/// One for each axis; see `EinsumLabels`.
using Labels = Ints;

bool has(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

Labels operator+(Labels front, const Labels& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return has(others, label); });
  return labels;
}

struct Term {
  Value* value;
  Labels labels;

  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Ints axes_of(Labels some) const {
    for (int64_t& label : some) label = axis_of(label);
    return some;
  }
  Extent size_of(int64_t label) const { return {value, axis_of(label)}; }
  Extents sizes_of(const Labels& some) const {
    Extents sizes;
    for (const int64_t label : some) sizes.push_back(size_of(label));
    return sizes;
  }
};

/// The operands, and the labels of the result.
std::pair<std::vector<Term>, Labels> parse_equation(const Node& node) {
  const std::string equation = node.get_string("equation");
  Ints ranks;
  for (const Value* input : node.inputs()) ranks.push_back(need(input->rank(), "the ranks of its inputs"));
  const std::optional<EinsumLabels> labels = einsum_labels(equation, ranks);
  if (!labels || std::ranges::count(equation, ',') + 1 != std::ssize(ranks))
    throw Refusal("its equation does not fit its inputs");
  std::vector<Term> terms;
  Labels all;
  for (size_t i = 0; i < ranks.size(); ++i) {
    terms.push_back({node.input(i), labels->operands[i]});
    all = all + labels->operands[i];
  }
  const Labels& result = labels->result;
  const auto is_wrong = [&](int64_t label) { return !has(all, label) || std::ranges::count(result, label) > 1; };
  if (std::ranges::any_of(result, is_wrong)) throw Refusal("its equation is malformed");
  const auto is_small_letter = [](int64_t label) { return label >= 'a' && label <= 'z'; };
  if (equation.find("->") == std::string::npos && std::ranges::any_of(result, is_small_letter) && result.back() > 'z')
    throw Refusal("runtimes order capital and small letters differently, so its equation needs a '->'");
  return {terms, result};
}

Term transposed(Builder& build, const Term& term, const Labels& order) {
  return {build.transpose(term.value, term.axes_of(order)), order};
}

/// Leaves one axis for each label. The diagonal of an n x n matrix is every (n + 1)th of its elements.
Term diagonal(Builder& build, Term term) {
  for (int64_t second = std::ssize(term.labels) - 1; second > 0; --second) {
    const int64_t first = term.axis_of(term.labels[second]);
    if (first == second) continue;
    const Extent side(term.value, first);
    if (provably_ne(side.dim(), Extent(term.value, second).dim())) throw Refusal("a repeated label has two sizes");
    Ints order = iota(std::ssize(term.labels));
    std::rotate(order.begin() + first + 1, order.begin() + second, order.begin() + second + 1);
    Extents sizes = extents_of(term.value);
    sizes.erase(sizes.begin() + second);
    sizes[first] = side * side;
    Value* places = build.op(Op::Mul, {side.positions(build), (side + 1).scalar(build)});
    term.value = build.gather(reshape(build, build.transpose(term.value, order), sizes), places, first);
    term.labels.erase(term.labels.begin() + second);
  }
  return term;
}

Term summed(Builder& build, const Term& term, const Labels& kept) {
  return {build.reduce(Op::ReduceSum, term.value, term.axes_of(without(term.labels, kept)), false),
          among(term.labels, kept)};
}

/// Drops the axes of size 1 that only broadcast against `other`.
Term squeezed(Builder& build, const Term& term, const Term& other) {
  Labels dropped = among(term.labels, other.labels);
  std::erase_if(dropped,
                [&](int64_t label) { return term.size_of(label).dim() != 1 || other.size_of(label).dim() == 1; });
  return {build.squeeze(term.value, term.axes_of(dropped)), without(term.labels, dropped)};
}

/// A symbolic size may turn out to be 1, and must then be broadcast before its axis is merged or summed by a MatMul.
Term expanded(Builder& build, const Term& term, const Term& other, const Labels& shared) {
  Extents sizes(term.labels.size(), 1);
  bool may_grow = false;
  for (const int64_t label : shared) {
    const Dim own = term.size_of(label).dim();
    if (provably_ne(own, 1) || own == other.size_of(label).dim()) continue;
    sizes[term.axis_of(label)] = other.size_of(label);
    may_grow = true;
  }
  return {may_grow ? build.op(Op::Expand, {term.value, list_of(build, sizes)}) : term.value, term.labels};
}

/// With its axes in this order, and one of size 1 for each label that it lacks.
Value* aligned(Builder& build, const Term& term, const Labels& order) {
  return build.unsqueeze(transposed(build, term, among(order, term.labels)).value,
                         Term{nullptr, order}.axes_of(without(order, term.labels)));
}

/// [batch, rows, inner] x [batch, inner, columns]. Axes are merged only where the rank would pass 4.
Term matrix_product(Builder& build, const Term& left, const Term& right, const Labels& batch, const Labels& inner) {
  const Labels rows = without(left.labels, right.labels), columns = without(right.labels, left.labels);
  const bool merges_batch = batch.size() > 2, merges_rows = !batch.empty() || rows.empty() || rows.size() > 3;
  const Labels merged = merges_batch ? batch + inner : inner;
  const Term a = expanded(build, left, right, merged), b = expanded(build, right, left, merged);
  const auto sizes = [](const Term& term, const Labels& labels, bool merges) {
    return merges ? Extents{product_of(term.sizes_of(labels))} : term.sizes_of(labels);
  };
  Value* first =
      reshape(build, transposed(build, a, batch + rows + inner).value,
              joined(joined(sizes(a, batch, merges_batch), sizes(a, rows, merges_rows)), sizes(a, inner, true)));
  Value* second =
      reshape(build, transposed(build, b, batch + inner + columns).value,
              joined(joined(sizes(b, batch, merges_batch), sizes(b, inner, true)), sizes(b, columns, true)));
  Value* product = build.op(Op::MatMul, {first, second});
  if (!product->shape()) throw Refusal("the sizes of its inputs do not fit its equation");
  Extents result = a.sizes_of(batch);
  for (int64_t axis = 0; axis < std::ssize(batch) && !merges_batch; ++axis) result[axis] = {product, axis};
  return {reshape(build, product, joined(joined(result, a.sizes_of(rows)), b.sizes_of(columns))),
          batch + rows + columns};
}

/// How many of the two operands and their matrix product are not in the order that they need.
int transposes_for(const Term& left, const Term& right, const Labels& needed) {
  const Labels shared = among(left.labels, right.labels), batch = among(shared, needed),
               inner = without(shared, needed);
  const Labels rows = without(left.labels, shared), columns = without(right.labels, shared);
  const Labels product = batch + rows + columns;
  return (left.labels != batch + rows + inner ? 1 : 0) + (right.labels != batch + inner + columns ? 1 : 0) +
         (product != among(needed, product) ? 1 : 0);
}

/// The product, summed over all labels but those that are `needed`, whose order it follows where that is free.
Term contracted(Builder& build, Term a, Term b, const Labels& needed) {
  a = squeezed(build, a, b);
  b = squeezed(build, b, a);
  a = summed(build, a, needed + b.labels);
  b = summed(build, b, needed + a.labels);
  if (transposes_for(b, a, needed) < transposes_for(a, b, needed)) std::swap(a, b);
  const Labels shared = among(a.labels, b.labels), inner = without(shared, needed);
  if (!inner.empty()) return matrix_product(build, a, b, among(shared, needed), inner);
  Labels order;
  for (const int64_t label : among(needed, a.labels + b.labels)) {
    if (!has(order, label)) order.push_back(label);
  }
  return {build.op(Op::Mul, {aligned(build, a, order), aligned(build, b, order)}), order};
}

/// A guess, where sizes are symbolic.
double elements_of(const Extents& sizes) {
  double count = 1;
  for (const Extent& size : sizes) count *= static_cast<double>(size.dim().constant().value_or(32));
  return count;
}

struct Pair {
  size_t first, second;
  Labels needed;  ///< By the result and the other terms.
  double elements;
};

/// The two terms with the smallest product.
Pair next_pair(const std::vector<Term>& terms, const Labels& result) {
  std::optional<Pair> best;
  for (size_t second = 1; second < terms.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      Labels needed = result;
      for (size_t other = 0; other < terms.size(); ++other) {
        if (other != first && other != second) needed = needed + terms[other].labels;
      }
      const Term &a = terms[first], &b = terms[second];
      const double elements = elements_of(a.sizes_of(among(a.labels, needed))) *
                              elements_of(b.sizes_of(among(without(b.labels, a.labels), needed)));
      if (!best || elements < best->elements) best = {first, second, needed, elements};
    }
  }
  return best.value();
}

}  // namespace

Values einsum(const Node& node, Builder& build) {
  constexpr size_t most_operands = 64;
  if (node.inputs().size() > most_operands) throw Refusal("it has more than ", most_operands, " operands");
  auto [terms, result] = parse_equation(node);
  const DType dtype = node.input(0)->dtype();
  if (!is_plain(dtype)) throw Refusal("the type of its input must be known");
  double given = node.output()->shape() ? elements_of(extents_of(node.output())) : 0;
  for (Term& term : terms) {
    given += elements_of(extents_of(term.value));
    // MatMul and ReduceSum take no narrow integers. The low bits of their results are the same.
    if (is_integer(dtype) && bit_width(dtype) < 32) term.value = build.cast(term.value, DType::Int32);
    term = diagonal(build, term);
  }
  while (terms.size() > 1) {
    const Pair pair = next_pair(terms, result);
    if (terms.size() > 2 && pair.elements > std::max(given, most_intermediate_elements))
      throw Refusal("a product of two of its operands would have more than 2^26 elements");
    terms[pair.first] = contracted(build, terms[pair.first], terms[pair.second], pair.needed);
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(pair.second));
  }
  return {build.cast(transposed(build, summed(build, terms[0], result), result).value, dtype)};
}

}  // namespace onnxcut::decompose
