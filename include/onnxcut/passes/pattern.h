#pragma once

#include <map>

#include "onnxcut/ir/model.h"
#include "onnxcut/rewrite/rule.h"

namespace onnxcut {

/// Where a pattern lies in a graph.
struct Match {
  std::map<std::string, Value*> tensors;  ///< By their names in the pattern.
  Attributes attributes;                  ///< Those captured as `@name`, by that name; absent ones are left out.
  std::vector<Node*> nodes;               ///< The root first.
};

/// Why a candidate did not match.
struct Miss {
  size_t progress = 0;  ///< How much of the pattern matched before the mismatch.
  std::string reason;
};

/// A piece of graph to look for, in ONNX text: "(x, c) => (y) { t = Mul(x, c) y = Relu(t) }".
///
/// Its inputs capture any tensor, of the type that they declare; `axis = @a` captures an attribute; its constants match
/// constants of the same values. The operands of a commutative operator match in either order. All of its outputs come
/// from one node, the root.
class Pattern {
 public:
  /// Each returns why its argument does not match, or an empty string.
  using TensorCondition = std::function<std::string(const Value&)>;
  using AttributeCondition = std::function<std::string(const AttributeValue*)>;

  static constexpr size_t max_nodes = 256;

  /// Throws InputError, as `where` does for a name that the pattern lacks.
  explicit Pattern(std::string_view text);

  Pattern& where(const std::string& tensor, TensorCondition condition);
  Pattern& where_attribute(const std::string& capture, AttributeCondition condition);
  /// By default, an attribute that the pattern does not mention must be absent or at its default.
  Pattern& ignore_other_attributes();
  /// How far, relatively, a float may lie from the pattern's. By default 1e-6.
  Pattern& tolerance(double relative);

  const Node& root() const;
  const Values& outputs() const;
  std::vector<std::string> tensor_names() const;
  std::vector<std::string> attribute_captures() const;

  /// `model` is inferred and holds `candidate`. On a miss, `nearest` is updated where this one came nearer.
  std::optional<Match> match(const Model& model, Node& candidate, Miss* nearest = nullptr) const;

 private:
  friend class Matcher;

  std::shared_ptr<const Model> text_;
  std::multimap<std::string, TensorCondition> tensor_conditions_;
  std::multimap<std::string, AttributeCondition> attribute_conditions_;
  bool ignores_other_attributes_ = false;
  double tolerance_ = 1e-6;
};

/// What a pattern takes for a constant: an initializer, a Constant node, or sizes that inference has proven.
std::optional<Tensor> constant_of(const Value& value);

/// Throws InputError unless the replacement, in ONNX text, reads only what the pattern binds, and gives as many
/// outputs.
void check_replacement(const Pattern& pattern, std::string_view replacement);

/// Replaces each match once, in subgraphs too, and returns how many there were. What it puts in is not matched again.
size_t replace_matches(Model& model, const Pattern& pattern, std::string_view replacement, Miss* nearest = nullptr);

/// A rule for the simplifier, whose `build` gets each match. It must keep the results, and must not match its own work.
Rule pattern_rule(std::string name, std::string equation, Pattern pattern,
                  std::function<Replacement(const Match& match, Rewriter& build)> build);

}  // namespace onnxcut
