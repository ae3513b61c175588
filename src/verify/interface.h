#pragma once

#include "onnxcut/eval/session.h"
#include "onnxcut/verify/compare.h"

namespace onnxcut::verify {

/// How the inputs and outputs of two inferred models correspond.
struct Interface {
  struct InputPair {
    Value* reference;
    const Value* other;
    Ints permutation;  ///< From the reference's axes to the other's; empty where they are the same.
  };

  Interface(const Model& reference, const Model& other);

  /// The reference's feeds as the other model wants them.
  Feeds adapt(const Feeds& feeds) const;

  std::vector<InputPair> inputs;
  std::map<std::string, std::string> output_names;  ///< The reference's name for each output that was renamed.
  std::vector<InterfaceChange> changes;
  std::string obstacle;  ///< Why the two cannot be given the same inputs; empty where they can.
};

/// The permutations that turn one shape into the other, channels-first to channels-last and back before any other.
std::vector<Ints> permutations_between(const Shape& from, const Shape& to);

/// A list of sizes, `Ints` or `Shape`, without those of 1.
template <class List>
List without_ones(List sizes) {
  std::erase(sizes, typename List::value_type(1));
  return sizes;
}

/// The same numbers in another plain type.
Tensor converted(const Tensor& tensor, DType dtype);

}  // namespace onnxcut::verify
