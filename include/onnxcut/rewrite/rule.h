#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

class Rewriter;

/// A rule's answer: what takes the place of each output of its root node.
struct Replacement {
  bool matched = false;
  Values values;  ///< A null or missing entry leaves that output as it is.

  Replacement() = default;
  /// Null is no match.
  Replacement(Value* value) : matched(value != nullptr), values{value} {}     // NOLINT(google-explicit-constructor)
  Replacement(Values outputs) : matched(true), values(std::move(outputs)) {}  // NOLINT(google-explicit-constructor)
};

inline const Replacement no_match;
/// The rule has made its change itself, through the Rewriter.
inline const Replacement edited{Values{}};

enum class Exactness : uint8_t {
  BitExact,
  ChangesRounding,
};

/// Rules of a later stage wait until those of the earlier ones have nothing left to do, and then run beside them.
enum class Stage : uint8_t {
  Fold,
  Main,
  Late,
};

struct Rule {
  std::string name;
  std::string equation;
  std::vector<Op> roots;  ///< None means every operator.
  /// Edits only where it matches. It may build nodes and then refuse, but that is slow: check first.
  std::function<Replacement(Node& root, Rewriter& build)> apply;
  Exactness exactness = Exactness::BitExact;
  Stage stage = Stage::Main;
};

using Rules = std::vector<Rule>;

}  // namespace onnxcut
