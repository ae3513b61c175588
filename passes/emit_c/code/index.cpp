#include "emit_c/code/index.h"

#include <algorithm>

#include "emit_c/code/syntax.h"

namespace onnxcut::emit {
namespace {

int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

std::string division_text(const Index& dividend, int64_t divisor, bool is_remainder) {
  return cat(grouped(to_string(dividend)), is_remainder ? " % " : " / ", divisor);
}

}  // namespace

Index Index::variable(const std::string& text, int64_t size, size_t depth, bool counts_loop) {
  Index index;
  if (size > 1) index.terms_[text] = {{{0, size - 1}, depth, counts_loop}};
  return index;
}

Index operator+(Index a, const Index& b) {
  a.constant_ += b.constant_;
  for (const auto& [text, term] : b.terms_) {
    const auto [place, is_new] = a.terms_.emplace(text, term);
    if (!is_new) place->second.scale += term.scale;
    if (place->second.scale == 0) a.terms_.erase(place);
  }
  a.merge_quotient_with_remainder();
  return a;
}

Index operator*(Index a, int64_t scale) {
  if (scale == 0) return 0;
  a.constant_ *= scale;
  for (auto& [text, term] : a.terms_) term.scale *= scale;
  return a;
}

// x / d * d + x % d = x
void Index::merge_quotient_with_remainder() {
  for (const auto& [text, term] : terms_) {
    if (!term.factor.is_remainder) continue;
    const auto quotient = terms_.find(division_text(*term.factor.dividend, term.factor.divisor, false));
    if (quotient == terms_.end() || quotient->second.scale != term.scale * term.factor.divisor) continue;
    const Index whole = *term.factor.dividend * term.scale;
    terms_.erase(quotient);
    terms_.erase(terms_.find(text));
    *this = *this + whole;
    return;
  }
}

Index Index::divide(int64_t divisor, bool keeps_remainder) const {
  // *this = multiples * divisor + rest
  Index multiples = floor_quotient(constant_, divisor), rest = constant_ - multiples.constant_ * divisor;
  for (const auto& [text, term] : terms_) {
    if (term.scale % divisor == 0) {
      multiples.terms_[text] = {term.factor, term.scale / divisor};
    } else {
      rest.terms_[text] = term;
    }
  }
  // C's division rounds a negative number the other way.
  const int64_t shift = floor_quotient(rest.bounds().low, divisor);
  multiples.constant_ += shift;
  rest.constant_ -= shift * divisor;
  if (rest.bounds().high < divisor) return keeps_remainder ? rest : multiples;

  const Interval bounds{0, keeps_remainder ? divisor - 1 : rest.bounds().high / divisor};
  Index result;
  result.terms_[division_text(rest, divisor, keeps_remainder)] = {
      {bounds, rest.depth(), false, std::make_shared<Index>(rest), divisor, keeps_remainder}};
  return keeps_remainder ? result : multiples + result;
}

Interval Index::bounds() const {
  Interval sum{constant_, constant_};
  for (const auto& [text, term] : terms_) {
    const int64_t first = term.factor.bounds.low * term.scale, last = term.factor.bounds.high * term.scale;
    sum = {sum.low + std::min(first, last), sum.high + std::max(first, last)};
  }
  return sum;
}

size_t Index::depth() const {
  size_t depth = 0;
  for (const auto& [text, term] : terms_) depth = std::max(depth, term.factor.depth);
  return depth;
}

std::string to_string(const Index& index) {
  std::vector<std::pair<int64_t, std::string>> terms;
  for (const auto& [text, term] : index.terms_) terms.emplace_back(term.scale, text);
  std::ranges::stable_sort(terms, std::greater{}, [](const auto& term) { return term.first; });
  if (index.constant_ != 0 || terms.empty()) terms.emplace_back(index.constant_, "");
  std::string sum;
  for (const auto& [scale, text] : terms) {
    sum += sum.empty() ? (scale < 0 ? "-" : "") : (scale < 0 ? " - " : " + ");
    sum += text.empty() ? cat(std::abs(scale)) : std::abs(scale) == 1 ? text : cat(text, " * ", std::abs(scale));
  }
  return sum;
}

size_t depth_of(const Position& position) {
  size_t depth = 0;
  for (const Index& index : position) depth = std::max(depth, index.depth());
  return depth;
}

Index flatten(const Position& position, const Ints& sizes) {
  Index place;
  for (size_t axis = 0; axis < sizes.size(); ++axis) place = place * sizes[axis] + position[axis];
  return place;
}

Position broadcast_to_operand(const Position& position, const Ints& sizes) {
  Position own(sizes.size());
  for (size_t back = 1; back <= std::min(sizes.size(), position.size()); ++back) {
    if (sizes[sizes.size() - back] > 1) own[sizes.size() - back] = position[position.size() - back];
  }
  return own;
}

}  // namespace onnxcut::emit
