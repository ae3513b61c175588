#pragma once

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// Adds nodes to a graph and infers them. It spells each operator as the model's opset wants it. The inputs must
/// have been inferred.
class Builder {
 public:
  explicit Builder(Model& model) : model_(&model), graph_(&model.graph()) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  Model& model() const { return *model_; }
  Graph& graph() const { return *graph_; }
  void build_in(Graph& graph) { graph_ = &graph; }
  int64_t opset() const { return model_->opset(); }

  Node& node(Op op, const Values& inputs, Attributes attributes = {}, size_t output_count = 1);
  Value* op(Op op, const Values& inputs, Attributes attributes = {});
  /// The same operator and attributes on other inputs. It must have no subgraph.
  Node& copy(const Node& original, const Values& inputs);

  virtual Value* constant(Tensor tensor);
  /// int64, of rank 1.
  Value* ints(const Ints& values);
  /// Of rank 0.
  Value* scalar(DType dtype, double value);
  Value* scalar_int(int64_t value);
  /// A tensor of one value, which takes no room in the file where it is large.
  Value* filled(DType dtype, const Ints& shape, double value);
  /// int64 0, 1, ..., count - 1, likewise.
  Value* range(int64_t count);

  /// `x` combined with a scalar of its own type: `with(Op::Mul, x, 0.5)`.
  Value* with(Op op, Value* x, double number);
  // These return their operand where they would change nothing.
  Value* cast(Value* x, DType dtype);
  /// As ONNX reads it: -1 is the rest, and 0 copies the input's size.
  Value* reshape(Value* x, const Ints& shape);
  Value* expand(Value* x, const Ints& shape);
  Value* squeeze(Value* x, const Ints& axes);
  Value* unsqueeze(Value* x, const Ints& axes);
  Value* transpose(Value* x, const Ints& permutation);
  Value* concat(const Values& parts, int64_t axis);

  Value* gather(Value* x, Value* indices, int64_t axis = 0);
  Value* slice(Value* x, const Ints& starts, const Ints& ends, const Ints& axes, const Ints& steps = {});
  /// x[start:end] along one axis.
  Value* narrow(Value* x, int64_t axis, int64_t start, int64_t end);
  Values split(Value* x, int64_t axis, const Ints& sizes);
  Value* reduce(Op op, Value* x, const Ints& axes, bool keep_dims);
  /// Fills with zeros in "constant" mode. `pads` is all beginnings, then all ends.
  Value* pad(Value* x, const Ints& pads, std::string_view mode = "constant");
  /// An infinite bound is left out.
  Value* clip(Value* x, double low, double high);
  /// Its outputs are the values and their indices, sorted.
  Node& top_k(Value* x, int64_t k, int64_t axis = -1, bool largest = true);

  // These avoid the kernels that old opsets or ONNX Runtime lack, whatever the element type.
  Value* where(Value* condition, Value* then, Value* otherwise);
  Value* minimum(Value* a, Value* b);
  Value* maximum(Value* a, Value* b);

 protected:
  virtual void on_added(Node& /*node*/) {}

 private:
  Node& finish(Node& node);
  Value* with_axes(Op op, Value* x, const Ints& axes, int64_t input_since, Attributes attributes = {});

  Model* model_;
  Graph* graph_;
};

}  // namespace onnxcut
