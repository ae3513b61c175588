#pragma once

#include <algorithm>
#include <initializer_list>

#include "onnxcut/ir/attribute.h"
#include "onnxcut/ir/op.h"
#include "onnxcut/ir/role.h"
#include "onnxcut/ir/type.h"

/// The mutable graph. Values, nodes and graphs belong to their Model and keep their addresses for as long as it
/// lives, even once removed. Every edit takes constant time.
///
/// A function that takes a const Model or Graph does not change it, and gets only const nodes from it. Values are the
/// edges, and as in LLVM they stay plain pointers, so that a pass can analyse a graph and then build on what it found.
namespace onnxcut {

class Node;
class Value;
struct Arena;
using Values = std::vector<Value*>;

/// Input number `index` of `node`, which may lie in a subgraph, or be a graph's Op::Return.
struct Use {
  Node* node;
  uint32_t index;
};

/// One definition (a node's output, a graph input or an initializer) and all of its uses.
class Value {
 public:
  /// Only a label, and may be empty: saving makes names unique.
  std::string name;
  Facts facts;
  /// What the file says. Only a main graph input's is believed: the others are often stale.
  Type declared;
  /// The user has stated `declared`, so inference uses it where it derives nothing itself.
  bool trust_declared_type = false;
  /// Serialized fields of its ValueInfoProto and its TensorProto that ride along; see `Node::extra`.
  std::string info_extra, tensor_extra;
  /// For a sparse initializer: its serialized SparseTensorProto.
  std::string sparse;

  /// Unique in the model, and rising in order of creation.
  uint32_t id() const { return id_; }
  Graph& graph() const { return *graph_; }
  Node* producer() const { return producer_; }
  Node* producer_if(Op op) const;
  /// Its place among its producer's outputs.
  size_t index() const { return index_; }
  bool is_input() const { return is_input_; }
  bool is_output() const { return output_uses_ > 0; }
  bool is_removed() const { return removed_; }
  const std::vector<Use>& uses() const { return uses_; }
  /// Whether one node input, and nothing else, reads it.
  bool has_one_consumer() const { return uses_.size() == 1 && !is_output(); }

  /// The stored tensor of an initializer. Where it is also an input, this is only a default.
  const Tensor* initializer() const { return tensor_.get(); }
  void set_initializer(std::optional<Tensor> tensor);
  /// Its value on every run: an initializer that cannot be overridden, or a Constant node's tensor.
  const Tensor* constant() const;

  DType dtype() const { return facts.type.dtype; }
  /// Null where the rank is unknown.
  const Shape* shape() const { return facts.type.shape ? &*facts.type.shape : nullptr; }
  std::optional<int64_t> rank() const;
  /// The shape, where it is static.
  std::optional<Ints> sizes() const;

  void replace_uses_with(Value* other);

 private:
  friend class Graph;
  friend class Node;

  uint32_t id_ = 0, index_ = 0, output_uses_ = 0;
  bool is_input_ = false, removed_ = false;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  std::unique_ptr<Tensor> tensor_;
  std::vector<Use> uses_;
};

/// How a file names an operator.
struct OperatorId {
  std::string domain, type, overload;
  bool operator==(const OperatorId&) const = default;
};

class Node {
 public:
  std::string name;
  /// The serialized NodeProto fields that no pass reads (doc string, metadata, unknown ones). Saving writes them back.
  std::string extra;

  /// Unique in the model, and rising in order of creation.
  uint32_t id() const { return id_; }
  Graph& graph() const { return *graph_; }
  bool is_removed() const { return removed_; }

  Op op() const { return op_; }
  bool is(std::initializer_list<Op> ops) const { return std::ranges::find(ops, op_) != ops.end(); }
  std::string_view op_type() const { return other_ ? other_->type : to_string(op_); }
  OperatorId operator_id() const;
  /// The opset of its domain that its model imports, or its function. Where there is none, that of its registry row.
  int64_t opset() const;
  void set_op(Op op);
  /// Makes it an Op::Other.
  void set_op(OperatorId id);

  /// An omitted optional input is null.
  const Values& inputs() const { return inputs_; }
  /// Null where it is omitted or past the end.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  void set_input(size_t index, Value* value);
  void set_inputs(const Values& values);

  /// An omitted optional output is null.
  const Values& outputs() const { return outputs_; }
  Value* output(size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : nullptr; }
  Value* add_output();
  /// Omits an optional output that nothing reads.
  void omit_output(size_t index);
  /// Takes an output that nothing reads out of the list, so that the later ones move up.
  void erase_output(size_t index);
  /// Whether anything reads any output.
  bool is_used() const;

  const Attributes& attributes() const { return attributes_; }
  const Attribute* attribute(std::string_view attribute_name) const;
  /// Null where the attribute is absent or of another kind.
  template <class T>
  const T* find(std::string_view attribute_name) const {
    const Attribute* found = attribute(attribute_name);
    return found ? std::get_if<T>(&found->value) : nullptr;
  }
  /// The attribute as given, or else the operator's default at `opset()`; null where there is neither.
  const AttributeValue* attribute_or_default(std::string_view attribute_name) const;
  // As `attribute_or_default`, and zero or empty where there is neither.
  int64_t get_int(std::string_view attribute_name) const;
  float get_float(std::string_view attribute_name) const;
  std::string get_string(std::string_view attribute_name) const;
  Ints get_ints(std::string_view attribute_name) const;
  // For a default that the registry cannot hold, such as one that follows from an input's rank.
  int64_t get_int(std::string_view attribute_name, int64_t fallback) const;
  float get_float(std::string_view attribute_name, float fallback) const;
  std::string get_string(std::string_view attribute_name, std::string_view fallback) const;
  Ints get_ints(std::string_view attribute_name, Ints fallback) const;
  Graph* get_graph(std::string_view attribute_name) const;
  /// Adds or replaces it. A graph in it becomes this node's own.
  void set_attribute(Attribute attribute);
  void erase_attribute(std::string_view attribute_name);

  std::vector<Graph*> subgraphs() const;
  /// The outer values that its subgraphs read, at any depth, each once.
  Values captures() const;

 private:
  friend class Graph;
  void detach_input(size_t index);

  uint32_t id_ = 0;
  Op op_ = Op::Other;
  bool removed_ = false;
  bool may_have_subgraphs_ = false;  // spares walks over a large graph a look at the attributes
  uint8_t sort_mark_ = 0;
  Graph* graph_ = nullptr;
  std::unique_ptr<OperatorId> other_;
  Values inputs_, outputs_;
  std::vector<uint32_t> use_slots_;  // where each input's Use lies in its value's list
  Attributes attributes_;
};

/// An output as callers see it. It stays the same whichever value is wired to it.
struct Port {
  std::string name;
  Type declared;
  std::string extra;  ///< As `Value::info_extra`.
  OutputRole role;
};

class Graph {
 public:
  std::string name;
  std::string extra;  ///< As `Node::extra`.

  /// The node whose attribute this is; null for a main graph or a function's body.
  Node* owner() const { return owner_; }
  Graph* parent() const { return owner_ ? &owner_->graph() : nullptr; }
  /// Whether `other` is this graph, or lies inside it.
  bool encloses(const Graph& other) const;
  /// An empty graph, to be set as an attribute of a node.
  Graph& new_subgraph();

  const Values& inputs() const { return inputs_; }
  Value* add_input(std::string input_name, Type type);
  /// Reorders, adds or drops inputs. Each is an input or an initializer; a dropped one with a default is a constant.
  void set_inputs(Values inputs);

  /// Dense and sparse ones, defaults of inputs included, in order of creation.
  Values initializers() const;
  Value* add_initializer(Tensor tensor, std::string initializer_name = {});
  Value* add_sparse_initializer(std::string serialized, std::string initializer_name);
  /// Nothing may read it any more.
  void remove_initializer(Value* value);

  const Values& outputs() const { return sink_->inputs(); }
  /// One for each output.
  const std::vector<Port>& ports() const { return ports_; }
  Port& port(size_t index) { return ports_.at(index); }
  void add_output(Value* value, Port port);
  void add_output(Value* value) { add_output(value, {value->name, value->declared, value->info_extra}); }
  void set_output(size_t index, Value* value) { sink_->set_input(index, value); }
  void erase_output(size_t index);
  void clear_outputs();
  /// For each output, whether saving must put an Identity before it, since its value cannot bear the port's name.
  std::vector<bool> outputs_needing_identity() const;

  /// A snapshot in topological order, which keeps the order that they have wherever that is valid. After an edit it
  /// sorts the whole graph, and throws InputError on a cycle.
  std::vector<Node*> nodes() { return sorted_nodes(); }
  std::vector<const Node*> nodes() const;
  /// The nodes of this graph and of all subgraphs; those of a subgraph come before its owner.
  std::vector<Node*> all_nodes();
  std::vector<const Node*> all_nodes() const;
  /// This graph, then all subgraphs, each after its parent.
  std::vector<Graph*> all_graphs();
  std::vector<const Graph*> all_graphs() const;
  /// No place need be given: order follows from the edges.
  Node& add_node(Op op, const Values& inputs, Attributes attributes = {}, size_t output_count = 1);
  /// Nothing may read its outputs any more. Its subgraphs go with it.
  void remove(Node& node);
  /// Moves a node, or an initializer, here from another graph of the same model.
  void adopt(Node& node);
  void adopt(Value* initializer);
  /// Removes the nodes and initializers that no output needs, in subgraphs too. Inputs stay.
  void remove_dead_code();

 private:
  friend class Node;
  friend struct Arena;
  const std::vector<Node*>& sorted_nodes() const;
  Value* new_value();
  void dissolve();
  void note_edit();

  Arena* arena_ = nullptr;
  Node* owner_ = nullptr;
  Node* sink_ = nullptr;
  Values inputs_;
  std::vector<Port> ports_;
  // Both may hold entries that have left, until they are next listed.
  mutable Values initializers_;
  mutable std::vector<Node*> nodes_;
  mutable uint64_t sorted_at_ = 0;  // the model's count of edits when nodes_ was last sorted
};

/// For messages: "NonZero node '/head/NonZero'", or by its output where it has no name.
std::string describe(const Node& node);

}  // namespace onnxcut
