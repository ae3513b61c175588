#pragma once

#include "onnxcut/base/text.h"
#include "onnxcut/ir/model.h"

namespace onnxcut {

using Elements = std::vector<Dim>;

/// Inference tracks the contents of tensors up to this size.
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
  /// The `axis` attribute or its default, as an axis of the first input.
  int64_t axis() const;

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
  /// The more specific of two sizes that must be equal. Throws Conflict where they provably differ.
  Dim unify(const Dim& a, const Dim& b) const;
  Shape broadcast_shapes(const Shape& a, const Shape& b) const;

 private:
  Dim mint(Origin origin, Interval bounds);

  std::vector<Dim> minted_;
};

/// The optional's value. Throws Unknown, which ends this node's inference, where it is empty.
template <class T>
T known(std::optional<T> answer) {
  if (!answer) throw Inference::Unknown();
  return std::move(*answer);
}

}  // namespace onnxcut
