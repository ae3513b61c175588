#pragma once

#include <unordered_map>

#include "onnxcut/datum/datum.h"
#include "onnxcut/ir/graph.h"

namespace onnxcut {

enum class Selects : uint8_t { Tensors, Nodes };

/// Throws InputError unless it is a name, "re:PATTERN", "op:TYPE", or an object of conditions; see docs/recipes.md.
void check_selector(const Datum& selector, Selects what);

/// Finds tensors of a graph, and nodes of it and its subgraphs, as the graph stood when this was made. Each call takes
/// a selector or a list of them, and throws InputError where one matches nothing. Matches come in the order of the
/// selectors, then of the graph, each once.
class Selection {
 public:
  explicit Selection(Graph& graph);

  Values tensors(const Datum& selectors) const;
  std::vector<Node*> nodes(const Datum& selectors) const;
  /// These also throw where there are several.
  Value* tensor(const Datum& selector) const;
  Node& node(const Datum& selector) const;

  /// What bears this very name, or a name that this "re:PATTERN" matches; perhaps nothing.
  Values tensors_named(const std::string& name) const;
  std::vector<Node*> nodes_named(const std::string& name) const;

 private:
  Values find_tensors(const Datum& selector) const;
  std::vector<Node*> find_nodes(const Datum& selector) const;
  Values filter_tensors(const Datum& conditions) const;
  std::vector<Node*> filter_nodes(const Datum& conditions) const;
  [[noreturn]] void refuse_miss(const Datum& selector, Selects what) const;

  Graph* graph_;
  Values tensors_;
  std::vector<Node*> nodes_;
  std::unordered_map<std::string, Value*> tensor_by_name_;
  std::unordered_map<std::string, std::vector<Node*>> nodes_by_name_;
};

/// The pattern of "re:PATTERN", in RE2's syntax. It may match anywhere in a name.
class NamePattern {
 public:
  /// Nothing where `text` lacks the prefix. Throws InputError where the pattern is malformed.
  static std::optional<NamePattern> parse(std::string_view text);

  bool matches(std::string_view name) const;
  /// With every match replaced; \1 or $1 stands for a group. Throws InputError where there is no such group.
  std::string replace(std::string name, std::string replacement) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace onnxcut
