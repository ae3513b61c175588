#pragma once

#include <functional>

#include "emit_c/code/index.h"
#include "emit_c/code/statements.h"

namespace onnxcut::emit {

/// Writes the body of one C function, through a stack of open scopes.
///
/// Loops adapt to what is read in them. Where a body would need a branch or a division that another shape of its loop
/// avoids, the loop is split, tiled or unswitched, and the body is generated again. So callbacks may run several times.
class Body {
 public:
  using Write = std::function<void()>;
  using Expression = std::function<std::string()>;

  /// `counter` numbers the names of the whole file.
  explicit Body(size_t& counter) : counter_(&counter), scopes_(1) {}
  std::string finish(std::string_view last_statement = {});

  /// A name that nothing else has.
  std::string fresh(std::string_view stem) { return cat(stem, '_', ++*counter_); }
  size_t depth() const { return scopes_.size() - 1; }
  /// A parameter of the function.
  Index parameter(int64_t size);

  template <class... Parts>
  void line(const Parts&... parts) {
    scopes_.back().statements.add(cat(parts...));
  }
  /// Returns the name of a new constant.
  std::string let(std::string_view type, std::string_view stem, const std::string& expression);
  Index let_index(std::string_view stem, const std::string& expression, int64_t size);
  /// What `write` adds serves only to give `name` its value.
  void define(const std::string& name, const Write& write);
  /// `head { ... }`, such as an if or a while. Nothing is hoisted out of it.
  void conditional(const std::string& head, const Write& write);

  void loop(int64_t count, const std::function<void(const Index&)>& write);
  /// Over every position of these sizes, with `inner` as the last axis to vary.
  void loops(const Ints& sizes, const std::function<void(const Position&)>& write, std::optional<int64_t> inner = {});

  /// Only the side that the condition picks is evaluated.
  std::string choose(std::string_view type, const std::string& condition, const Expression& then,
                     const Expression& otherwise);
  /// Lets the loops inside the scope at `depth` go by a condition that is fixed there, if they are long enough to gain.
  void unswitch(const std::string& condition, size_t depth);
  /// `piece` gets the number of the piece that `index` lies in, and the index within it.
  std::string piecewise(std::string_view type, const Index& index, const Ints& piece_sizes,
                        const std::function<std::string(size_t, const Index&)>& piece);
  Position unflatten(Index place, const Ints& sizes);

  /// Evaluates an expression once, outside the loops that are deeper than `depth`. `write` hears whether there are any.
  std::string hoisted(const std::string& key, size_t depth, const std::function<std::string(bool is_moved)>& write);
  /// Where `hoisted` puts an expression of that depth.
  size_t outermost_place(size_t depth) const;

 private:
  struct Scope {
    Statements statements;
    std::map<std::string, std::string> known;  ///< The results of `hoisted`, and the conditions that are assumed.
    bool is_conditional = false;
    int64_t iterations = 0;  ///< Of a loop.
  };
  struct Restructure;

  std::string nested(Scope scope, const Expression& write);
  const std::string* recall(const std::string& key) const;
  void split_loop_at(const Index& index, int64_t boundary);
  void tile_loop_for(const Index& index, int64_t divisor);
  void request(const Restructure& change);

  size_t* counter_;
  std::vector<Scope> scopes_;
  size_t parameters_ = 0;
  int restructurings_left_ = 256;  // bounds the length of the code
};

}  // namespace onnxcut::emit
