// Range and ConstantOfShape as constants.
#include <cmath>

#include "lowering/rewrites.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::lowering {

Value* progression(Builder& build, DType dtype, int64_t start, int64_t step, int64_t count) {
  constexpr int64_t most_stored = int64_t{1} << 17;
  const auto stored = [&](int64_t first, int64_t stride, const Ints& shape) {
    Ints values = iota(element_count(shape));
    for (int64_t& value : values) value = first + value * stride;
    return build.constant(Tensor::from_ints(dtype, shape, values));
  };
  if (count <= most_stored) return stored(start, step, {count});
  const auto width = static_cast<int64_t>(std::sqrt(count));
  const int64_t height = count / width, rest = count % width;
  Value* table = build.op(Op::Add, {stored(start, width * step, {height, 1}), stored(0, step, {1, width})});
  Values parts{build.reshape(table, {height * width})};
  if (rest > 0) parts.push_back(stored(start + height * width * step, step, {rest}));
  return build.concat(parts, 0);
}

Replacement lower_generator(Node& node, Builder& build) {
  const std::optional<Ints> sizes = node.output()->sizes();
  if (!sizes) return no_match;
  if (node.op() == Op::ConstantOfShape) {
    const Tensor* value = node.find<Tensor>("value");
    return build.expand(value ? build.constant(value->reshaped({})) : build.scalar(DType::Float32, 0), *sizes);
  }
  const std::optional<Ints> start = known_ints(node.input(0)), step = known_ints(node.input(2));
  if (!start || !step) return no_match;
  return progression(build, node.output()->dtype(), start->at(0), step->at(0), sizes->at(0));
}

}  // namespace onnxcut::lowering
