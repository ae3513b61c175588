// Rules for what an operator need not do: Dropout outside training, outputs that nothing reads, a bias of zeros.
#include "onnxcut/ops/views.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"

namespace onnxcut {
namespace {

Replacement drop_dropout(Node& dropout, Rewriter& build) {
  if (build.opset() < 7 && dropout.get_int("is_test") == 0) return no_match;
  const bool may_train = dropout.input(2) && scalar_value(dropout.input(2)) != 0;
  if (may_train && scalar_value(dropout.input(1)) != 0) return no_match;
  if (!is_read(dropout.output(1))) return dropout.input(0);
  // What the mask holds outside training is specified since opset 12.
  const auto sizes = dropout.input(0)->sizes();
  if (!sizes || build.opset() < 12) return no_match;
  return Values{dropout.input(0), build.filled(DType::Bool, *sizes, 1)};
}

// BatchNormalization is not among the roots: the number of its outputs says whether it trains. A runtime may
// choose another kernel for fewer outputs.
Replacement drop_unread_outputs(Node& node, Rewriter& build) {
  const size_t count = node.outputs().size();
  if (count < 2 || is_read(node.output(count - 1))) return no_match;
  if (node.op() == Op::MaxPool && may_hold_nan(node.input(0)))
    return build.decline("without its indices, ONNX Runtime's MaxPool treats NaN differently");
  while (node.outputs().size() > 1 && !is_read(node.outputs().back())) node.erase_output(node.outputs().size() - 1);
  build.touch(node);
  return edited;
}

Replacement drop_zero_bias(Node& node, Rewriter& build) {
  if (!node.input(2) || (node.op() == Op::Gemm && build.opset() < 11) || is_quantized(node)) return no_match;
  if (fill_of(node.input(2)) != 0) return no_match;
  if (node.op() == Op::Gemm && !is_about(node.get_float("beta"), 1, DType::Float32)) return no_match;
  return with_inputs(node, {node.input(0), node.input(1)}, build).output();
}

}  // namespace

Rules optional_part_rules() {
  using enum Op;
  return {
      {"drop_dropout", "Dropout(x) = x, outside training", {Dropout}, drop_dropout},
      {"drop_unread_outputs",
       "y, unread = f(x) becomes y = f(x)",
       {Dropout, GRU, LayerNormalization, LSTM, MaxPool, RNN, SoftmaxCrossEntropyLoss, Unique},
       drop_unread_outputs,
       Exactness::ChangesRounding},
      {"drop_zero_bias",
       "Conv(x, w, 0) = Conv(x, w)",
       {Conv, ConvTranspose, Gemm},
       drop_zero_bias,
       Exactness::ChangesRounding},
  };
}

}  // namespace onnxcut
