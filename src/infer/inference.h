#pragma once

#include "onnxcut/base/text.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/traits.h"
#include "onnxcut/ops/views.h"

namespace onnxcut {

using Elements = std::vector<Dim>;

/// The contents of larger tensors are not followed.
inline constexpr int64_t most_elements = 64;

/// One node's inference: what it reads, and the facts that it has derived so far.
class Inference {
 public:
  /// Thrown where the node cannot run.
  struct Conflict : std::runtime_error {
    using std::runtime_error::runtime_error;
  };
  /// Thrown where no more can be derived.
  struct Unknown : std::exception {};

  const Model& model;
  Node& node;
  std::vector<Facts> results;  ///< One for each output, omitted ones too.

  Inference(const Model& owner, Node& inferred)
      : model(owner), node(inferred), results(std::max<size_t>(inferred.outputs().size(), 1)) {}

  const Value& input(size_t index) const;
  const Shape& shape(size_t index) const;
  std::optional<Elements> elements(size_t index) const;
  /// A list of sizes: what is known of its elements, and a new symbol for each of the others.
  Shape sizes_in(size_t index, Interval bounds = {});
  int64_t axis(int64_t fallback = 0) const;

  Type& result(size_t index = 0) { return results.at(index).type; }
  /// Gives every output this element type.
  void set_dtype(DType dtype);

  /// A new symbol for a size that the node's operands from `first_operand` on decide.
  Dim unknown(Interval bounds = {}, size_t first_operand = 1);
  /// A new symbol for a size that the data decides.
  Dim counted(Interval bounds) { return mint(Origin::Data, bounds); }
  bool has_minted(const Dim& dim) const;

  template <class... Parts>
  void require(bool holds, const Parts&... reason) const {
    if (!holds) throw Conflict(cat(reason...));
  }
  /// The more telling of two sizes that must be equal.
  Dim unify(const Dim& a, const Dim& b) const;
  Shape broadcast_shapes(const Shape& a, const Shape& b) const;

 private:
  Dim mint(Origin origin, Interval bounds);

  std::vector<Dim> minted_;
};

template <class T>
T known(std::optional<T> answer) {
  if (!answer) throw Inference::Unknown();
  return std::move(*answer);
}

// Each family answers false for an operator that is not its own.
bool infer_arithmetic(Inference& in);
bool infer_movement(Inference& in);
bool infer_sizing(Inference& in);
bool infer_layer(Inference& in);
bool infer_control_flow(Inference& in);
Shape einsum_shape(Inference& in);
/// Asks libonnx, whose table of operators takes 30 ms to build.
void infer_with_libonnx(Inference& in);

/// The contents of the first output, whose shape has been derived.
std::optional<Elements> infer_elements(const Inference& in);

/// Those that are known of a small integer tensor, which is often put together from known and unknown parts.
std::vector<std::optional<Dim>> partial_elements(const Value& value);
/// Forgets what was derived inside the graph, and derives it from the facts of its inputs.
std::optional<ShapeConflict> infer_graph(const Model& model, Graph& graph);

}  // namespace onnxcut
