// The shape that an Einsum gives.
#include "ops/einsum.h"

#include <map>

#include "infer/inference.h"

namespace onnxcut {

Shape einsum_shape(Inference& in) {
  const std::string equation = in.node.get_string("equation");
  Ints ranks;
  for (size_t i = 0; i < in.node.inputs().size(); ++i) ranks.push_back(std::ssize(in.shape(i)));
  const EinsumLabels labels = known(einsum_labels(equation, ranks));

  std::map<int64_t, Dim> sizes;
  for (size_t i = 0; i < ranks.size(); ++i) {
    for (int64_t axis = 0; axis < ranks[i]; ++axis) {
      const int64_t label = labels.operands[i][axis];
      const Dim& size = in.shape(i)[axis];
      Dim& common = sizes.try_emplace(label, size).first->second;
      // Stock inference takes a letter's size from the first operand that has the letter, but the sizes broadcast.
      if (label >= 0 && common == 1 && size != 1) in.results[0].onnx_inference_differs = true;
      common = in.broadcast_shapes({common}, {size})[0];
    }
  }

  const bool is_implicit = equation.find("->") == std::string::npos;
  Shape shape;
  for (const int64_t label : labels.result) {
    // Runtimes disagree on where capitals go in an implicit result.
    if (!sizes.contains(label) || (is_implicit && is_capital_label(label))) throw Inference::Unknown();
    shape.push_back(sizes.at(label));
  }
  return shape;
}

}  // namespace onnxcut
