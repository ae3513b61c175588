#include "emit_c/code/body.h"

#include <algorithm>
#include <numeric>

namespace onnxcut::emit {

/// Thrown to the loop whose body is the scope at `depth`.
struct Body::Restructure : std::exception {
  enum class Kind : uint8_t { Split, Tile, Unswitch };
  Kind kind;
  size_t depth;
  int64_t count;                                 ///< The iterations of the first part, or of one tile.
  std::shared_ptr<const std::string> condition;  // copying an exception must not throw

  Restructure(Kind how, size_t loop, int64_t iterations, std::string test = {})
      : kind(how), depth(loop), count(iterations), condition(std::make_shared<std::string>(std::move(test))) {}
};

namespace {

std::string assumption(const std::string& condition) { return "assume " + condition; }

std::string text_of(const Statements& statements, std::string_view used_after) {
  std::set<std::string, std::less<>> used;
  collect_identifiers(used_after, used);
  return statements.text(used);
}

std::string if_else(const std::string& condition, const std::string& then, const std::string& otherwise) {
  return block(block(substitute("if ($0)", {condition}), then) + " else", otherwise);
}

}  // namespace

std::string Body::finish(std::string_view last_statement) {
  return cat(text_of(scopes_.front().statements, last_statement), last_statement);
}

Index Body::parameter(int64_t size) { return size > 1 ? Index::variable(cat('i', parameters_++), size, 0) : Index(); }

/// `write` returns the text that will follow the statements.
std::string Body::nested(Scope scope, const Expression& write) {
  scopes_.push_back(std::move(scope));
  try {
    const std::string used_after = write();
    std::string text = text_of(scopes_.back().statements, used_after);
    scopes_.pop_back();
    return text;
  } catch (...) {
    scopes_.pop_back();
    throw;
  }
}

std::string Body::let(std::string_view type, std::string_view stem, const std::string& expression) {
  std::string name = fresh(stem);
  scopes_.back().statements.define(name, cat("const ", type, ' ', name, " = ", expression, ';'));
  return name;
}

Index Body::let_index(std::string_view stem, const std::string& expression, int64_t size) {
  return Index::variable(let("int", stem, expression), size, depth());
}

void Body::define(const std::string& name, const Write& write) {
  std::string text = nested({}, [&] { return write(), std::string(); });
  if (!text.empty()) text.pop_back();
  scopes_.back().statements.define(name, std::move(text));
}

void Body::conditional(const std::string& head, const Write& write) {
  const std::string body = nested({.is_conditional = true}, [&] { return write(), std::string(); });
  line(block(head, body));
}

void Body::loop(int64_t count, const std::function<void(const Index&)>& write) {
  if (count <= 1) return count == 1 ? write(0) : void();
  const std::string name = cat('i', parameters_ + std::ranges::count_if(scopes_, &Scope::iterations));
  const size_t inside = depth() + 1;
  try {
    const std::string body =
        nested({.iterations = count}, [&] { return write(Index::variable(name, count, inside, true)), std::string(); });
    line(block(cat("for (int ", name, " = 0; ", name, " < ", count, "; ++", name, ')'), body));
  } catch (const Restructure& change) {
    if (change.depth != inside) throw;
    const int64_t part = change.count;
    if (change.kind == Restructure::Kind::Split) {
      loop(part, write);
      loop(count - part, [&](const Index& i) { write(i + part); });
    } else if (change.kind == Restructure::Kind::Tile) {
      loop(count / part, [&](const Index& tile) { loop(part, [&](const Index& i) { write(tile * part + i); }); });
    } else {
      const auto assuming = [&](const char* outcome) {
        return nested({.known = {{assumption(*change.condition), outcome}}, .is_conditional = true},
                      [&] { return loop(count, write), std::string(); });
      };
      const std::string then = assuming("1"), otherwise = assuming("0");
      line(if_else(*change.condition, then, otherwise));
    }
  }
}

void Body::loops(const Ints& sizes, const std::function<void(const Position&)>& write, std::optional<int64_t> inner) {
  Ints order = iota(std::ssize(sizes));
  if (inner) std::rotate(order.begin() + *inner, order.begin() + *inner + 1, order.end());
  Position position(sizes.size());
  const std::function<void(size_t)> from = [&](size_t level) {
    if (level == order.size()) return write(position);
    loop(sizes[order[level]], [&](const Index& i) {
      position[order[level]] = i;
      from(level + 1);
    });
  };
  from(0);
}

void Body::request(const Restructure& change) {
  if (restructurings_left_ == 0) return;
  --restructurings_left_;
  throw change;  // NOLINT(cert-err09-cpp,misc-throw-by-value-catch-by-reference)
}

const std::string* Body::recall(const std::string& key) const {
  for (const Scope& scope : scopes_ | std::views::reverse) {
    if (const auto found = scope.known.find(key); found != scope.known.end()) return &found->second;
  }
  return nullptr;
}

std::string Body::choose(std::string_view type, const std::string& condition, const Expression& then,
                         const Expression& otherwise) {
  const std::string* assumed = recall(assumption(condition));
  const std::string outcome = assumed ? *assumed : condition;
  if (outcome == "1" || outcome == "0") return outcome == "1" ? then() : otherwise();

  std::string first, second;
  const std::string before_first = nested({.is_conditional = true}, [&] { return first = then(); });
  const std::string before_second = nested({.is_conditional = true}, [&] { return second = otherwise(); });
  constexpr size_t longest = 100;
  if (before_first.empty() && before_second.empty() && first.size() + second.size() < longest)
    return substitute("$0 ? $1 : $2", {condition, first, second});
  std::string name = fresh("choice");
  scopes_.back().statements.define(name, cat(type, ' ', name, ";\n",
                                             if_else(condition, cat(before_first, name, " = ", first, ';'),
                                                     cat(before_second, name, " = ", second, ';'))));
  return name;
}

void Body::unswitch(const std::string& condition, size_t depth) {
  constexpr int64_t fewest_iterations = 16;
  if (condition == "0" || condition == "1" || recall(assumption(condition))) return;
  size_t outermost = 0;
  int64_t iterations = 1;
  for (size_t inner = scopes_.size() - 1; inner > depth; --inner) {
    if (scopes_[inner].iterations == 0) continue;
    outermost = inner;
    iterations = std::min(iterations * scopes_[inner].iterations, fewest_iterations);
  }
  if (iterations == fewest_iterations) request({Restructure::Kind::Unswitch, outermost, 0, condition});
}

void Body::split_loop_at(const Index& index, int64_t boundary) {
  const auto& [name, leading] =
      *std::ranges::max_element(index.terms(), {}, [](const auto& term) { return std::abs(term.second.scale); });
  if (!leading.factor.counts_loop || leading.scale < 0) return;
  // A gathered index would straddle the boundary in every part.
  if (!std::ranges::all_of(index.terms(), [](const auto& term) { return term.second.factor.counts_loop; })) return;
  const int64_t first_beyond = (boundary - index.bounds().low + leading.scale - 1) / leading.scale;
  request({Restructure::Kind::Split, leading.factor.depth, std::min(first_beyond, leading.factor.bounds.high)});
}

std::string Body::piecewise(std::string_view type, const Index& index, const Ints& piece_sizes,
                            const std::function<std::string(size_t, const Index&)>& piece) {
  Ints starts(piece_sizes.size() + 1);
  std::partial_sum(piece_sizes.begin(), piece_sizes.end(), starts.begin() + 1);
  const auto piece_at = [&](int64_t place) {
    return static_cast<size_t>(std::ranges::upper_bound(starts, std::clamp<int64_t>(place, 0, starts.back() - 1)) -
                               starts.begin() - 1);
  };
  const size_t lowest = piece_at(index.bounds().low), highest = piece_at(index.bounds().high);
  if (lowest == highest) return piece(lowest, index + -starts[lowest]);
  split_loop_at(index, starts[lowest + 1]);

  const std::function<std::string(size_t, size_t)> search = [&](size_t first, size_t last) {
    if (first == last) {
      return piece(first,
                   Index::variable(grouped(to_string(index + -starts[first])), piece_sizes[first], index.depth()));
    }
    const int64_t boundary = starts[piece_at(starts[(first + last) / 2]) + 1];
    const size_t next = std::min(piece_at(boundary), last);
    const std::string is_before = cat(index, " < ", starts[next]);
    unswitch(is_before, outermost_place(index.depth()));
    return choose(
        type, is_before, [&] { return search(first, piece_at(starts[next] - 1)); }, [&] { return search(next, last); });
  };
  return search(lowest, highest);
}

void Body::tile_loop_for(const Index& index, int64_t divisor) {
  for (const auto& [name, term] : index.terms()) {
    if (!term.factor.counts_loop || term.scale < 0 || divisor % term.scale != 0) continue;
    const int64_t tile = divisor / term.scale, count = term.factor.bounds.high + 1;
    if (tile > 1 && tile < count && count % tile == 0) request({Restructure::Kind::Tile, term.factor.depth, tile});
  }
}

Position Body::unflatten(Index place, const Ints& sizes) {
  Position position(sizes.size());
  const auto first_long = std::ranges::find_if(sizes, [](int64_t size) { return size > 1; }) - sizes.begin();
  if (first_long == std::ssize(sizes)) return position;
  for (int64_t axis = std::ssize(sizes) - 1; axis > first_long; --axis) {
    tile_loop_for(place, sizes[axis]);
    position[axis] = place % sizes[axis];
    place = place / sizes[axis];
  }
  position[first_long] = place;
  return position;
}

size_t Body::outermost_place(size_t depth) const {
  size_t place = scopes_.size() - 1;
  while (place > depth && !scopes_[place].is_conditional) --place;
  return place;
}

std::string Body::hoisted(const std::string& key, size_t depth, const std::function<std::string(bool)>& write) {
  if (const std::string* known = recall(key)) return *known;
  const auto first_inner = scopes_.begin() + static_cast<ptrdiff_t>(outermost_place(depth)) + 1;
  std::vector<Scope> inner(std::make_move_iterator(first_inner), std::make_move_iterator(scopes_.end()));
  scopes_.erase(first_inner, scopes_.end());
  const auto reopen = [&] { std::ranges::move(inner, std::back_inserter(scopes_)); };
  try {
    std::string result = write(std::ranges::any_of(inner, &Scope::iterations));
    scopes_.back().known[key] = result;
    reopen();
    return result;
  } catch (...) {
    reopen();
    throw;
  }
}

}  // namespace onnxcut::emit
