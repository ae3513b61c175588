#pragma once

#include "emit_c/code/body.h"
#include "emit_c/emit_c.h"
#include "emit_c/operators/operators.h"
#include "emit_c/schedule.h"

namespace onnxcut::emit {

/// What the parts of one C file share.
struct SourceFile {
  Statements tables, functions;
  std::map<std::string, std::string> table_names;  ///< By their contents.
  size_t counter = 0;
};

/// Writes one host part as C functions, which all take the part's state `s`: its inputs, outputs and buffers.
class PartWriter {
 public:
  /// Every node of the graph must be free of obstacles. `function` has the fields of the inputs and the outputs.
  PartWriter(const Graph& graph, const CFunction& function, SourceFile& file);

  /// Adds the part's code to the file, and returns the size of its state.
  size_t write();

  // For the operators' generators:
  Body& body() { return *body_; }
  /// The expression for one element.
  std::string read(const Value* value, const Position& at);
  /// The element of an integer tensor, as an index into an axis of `size`.
  Index read_index(const Value* value, const Position& at, int64_t size);
  /// Whether neighbours along the axis are neighbours in memory, in the first buffer that the tensor is read from.
  /// False where reading it computes rows, since those decide the order of the loops.
  bool is_contiguous(const Value* value, int64_t axis);
  /// Where the first element of a stored tensor lies.
  const std::string& buffer(const Value* value) const { return buffers_.at(value); }
  void store(const Value* value, const Position& at, const std::string& expression);
  /// A loop over the tensor's elements.
  void store_elements(const Value* value);
  /// An array in the state, which holds garbage at first.
  std::string scratch(std::string_view type, size_t element_bytes, std::string_view stem, int64_t count);
  std::string scratch(DType dtype, std::string_view stem, int64_t count);
  /// A word for the value, from which to make names.
  static std::string stem_of(const Value* value);

 private:
  struct Field {
    std::string name, declaration;
    size_t bytes;
  };

  struct Constant {
    Texts elements;  ///< One, where all are the same.
    std::string table;
  };
  /// What reading one element has touched.
  struct Probe {
    std::vector<Index> places;
    bool computes_rows = false;
  };

  void place_outputs();
  std::string evaluate(const Value* value, const Position& at);
  std::string read_constant(const Value* value, const Tensor& tensor, const Position& at);
  std::string add_table(const Value* value, const Texts& elements);
  std::string read_buffer(const Value* value, const Position& at);
  std::string call(const Value* value, const Position& at);
  void add_function(const Value* value);
  void add_step(const Node& node);
  void define_function(const std::string& name, const Value* about, const std::string& head, const std::string& body);
  std::string state_declaration(const std::set<std::string, std::less<>>& used, size_t& bytes) const;

  const Graph& graph_;
  const CFunction& function_;
  SourceFile& file_;
  Schedule schedule_;
  Body* body_ = nullptr;
  std::unordered_map<const Value*, std::string> buffers_, functions_;
  std::unordered_map<const Value*, Constant> constants_;
  std::set<const Value*> holds_half_bits_;
  std::vector<Field> fields_;
  Statements code_;
  Texts steps_, cache_flags_;
  std::optional<Probe> probe_;
};

}  // namespace onnxcut::emit
