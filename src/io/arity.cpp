#include "io/arity.h"

namespace onnxcut::io {

Arity arity_of(Op op) {
  using enum Op;
  constexpr size_t many = Arity::many;
  // clang-format off
  switch (op) {
    case Constant: case Optional: case OptionalHasElement: case RandomNormal: case RandomUniform: case SequenceEmpty:
    return {0};
    case Add: case AffineGrid: case And: case BitShift: case BitwiseAnd: case BitwiseOr: case BitwiseXor: case CastLike:
    case CenterCropPad: case Compress: case Conv: case ConvInteger: case ConvTranspose: case CumProd: case CumSum:
    case DequantizeLinear: case Div: case Equal: case Expand: case Gather: case GatherElements: case GatherND:
    case Gemm: case Greater: case GreaterOrEqual: case GridSample: case Less: case LessOrEqual: case MatMul:
    case MatMulInteger: case MaxRoiPool: case MaxUnpool: case Mod: case Mul: case NegativeLogLikelihoodLoss:
    case NonMaxSuppression: case Or: case PRelu: case Pow: case QuantizeLinear: case RMSNormalization: case Reshape:
    case ReverseSequence: case STFT: case SequenceAt: case SequenceInsert: case StringConcat: case Sub:
    case TensorScatter: case Tile: case Xor: return {2};
    case Col2Im: case DeformConv: case GroupNormalization: case InstanceNormalization: case OneHot: case Range:
    case RoiAlign: case RotaryEmbedding: case Scatter: case ScatterElements: case ScatterND: case Where: return {3};
    case MelWeightMatrix: return {5};
    case QLinearConv: case QLinearMatMul: return {8};
    case Concat: case Einsum: case Max: case Mean: case Min: case SequenceConstruct: case Sum: return {many};
    case Other: case Return: case Loop: case Scan: return {0, 0, many};
    case If: case SequenceMap: case Split: return {1, 0, many};
    case Dropout: case MaxPool: return {1, 1, 2};
    case Unique: return {1, 1, 4};
    case StringSplit: case TopK: return {1, 2, 2};
    case DynamicQuantizeLinear: return {1, 3, 3};
    case SoftmaxCrossEntropyLoss: return {2, 1, 2};
    case LayerNormalization: return {2, 1, 3};
    case CausalConvWithState: return {2, 2, 2};
    case GRU: case RNN: return {3, 0, 2};
    case LSTM: return {3, 0, 3};
    case Attention: return {3, 1, 4};
    case LinearAttention: return {3, 2, 2};
    case BatchNormalization: return {5, 1, 5};
    default: return {};
  }
  // clang-format on
}

int64_t first_opset_with_operands(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case Upsample: return 9;
    case Slice: case TopK: return 10;
    case Clip: case Pad: return 11;
    case Dropout: return 12;
    case ReduceSum: case Split: case Squeeze: case Unsqueeze: return 13;
    case ReduceL1: case ReduceL2: case ReduceLogSum: case ReduceLogSumExp: case ReduceMax: case ReduceMean:
    case ReduceMin: case ReduceProd: case ReduceSumSquare: return 18;
    default: return 0;
  }
  // clang-format on
}

}  // namespace onnxcut::io
