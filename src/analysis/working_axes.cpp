#include "analysis/working_axes.h"

#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {

std::optional<Ints> working_axes(const Node& node) {
  using enum Op;
  const int64_t rank = node.input(0)->rank().value();
  if (is_reduction(node.op())) return axes_of(node).value_or(iota(rank));
  if (node.op() == Trilu) return Ints{rank - 2, rank - 1};
  if (node.is({LayerNormalization, RMSNormalization}) ||
      (node.is({Hardmax, LogSoftmax, Softmax}) && node.opset() < 13)) {
    Ints axes = iota(rank);
    axes.erase(axes.begin(), axes.begin() + axis_of(node).value_or(0));
    return axes;
  }
  if (node.is({ArgMax, ArgMin, Hardmax, LogSoftmax, LpNormalization, Softmax, Split, TopK}))
    return Ints{axis_of(node).value_or(0)};
  if (node.op() != CumSum) return std::nullopt;
  const std::optional<Ints> axis = known_ints(node.input(1));
  return axis ? Ints{normalize_axis(axis->at(0), rank).value_or(0)} : iota(rank);
}

}  // namespace onnxcut
