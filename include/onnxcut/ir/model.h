#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// A local function. Its body has no initializers, and passes leave it alone until it is inlined.
struct Function {
  OperatorId id;
  Graph* body = nullptr;
  std::vector<std::string> attribute_names;  ///< Those without a default.
  Attributes attribute_defaults;
  std::vector<std::pair<std::string, int64_t>> opsets;
  std::string extra;  ///< As `Node::extra`.
};

/// The part of a Model that is plain data.
struct ModelProperties {
  int64_t ir_version = 8;
  /// Domain and version; the default domain is "".
  std::vector<std::pair<std::string, int64_t>> opsets;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<Function> functions;
  /// Whether saving puts the weights in a file of their own. Past 2 GB it does so anyway.
  bool external_data = false;
  /// The files that it was read from: the model, then its data files.
  std::vector<std::string> source_files;
  std::string extra;  ///< As `Node::extra`.
};

class Model : public ModelProperties {
 public:
  Model();
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  /// A deep copy that shares the weights. It keeps names, declared types and facts, but not ids.
  Model clone() const;

  Graph& graph() { return *graph_; }
  const Graph& graph() const { return *graph_; }
  /// An empty graph, to be a function's body.
  Graph& new_graph();

  /// 0 where the domain is not imported.
  int64_t opset(std::string_view domain = {}) const;
  void set_opset(std::string_view domain, int64_t version);
  /// The local function that the node calls, if any.
  const Function* function_of(const Node& node) const;

  /// The value with this id, which may have been removed.
  Value* value(uint32_t id) const;

 private:
  std::unique_ptr<Arena> arena_;
  Graph* graph_;
};

}  // namespace onnxcut
