// Operators on quantized weights.
#include <algorithm>
#include <cstring>

#include "analysis/operators.h"
#include "lowering/quantization.h"
#include "lowering/runtime/runtime.h"

namespace onnxcut::lowering::runtime {
namespace {

/// The first with blocks of scales, and with integers of 4 and 16 bits.
constexpr int64_t opset_with_blocks = 21;

/// A matrix of integers that lie packed in bytes, low bits first.
struct PackedMatrix {
  Tensor bytes;
  int64_t bits, rows, columns;
  int64_t stride;  ///< In elements, from one row to the next.
  int offset = 0;  ///< Is subtracted from each.
  bool is_signed = false;

  /// In a type of 4 or 8 bits. It is computed only while it is read.
  Tensor as(DType dtype, const Ints& shape, bool transposes) const {
    return Tensor::deferred(dtype, shape, [*this, width = bit_width(dtype), transposes](std::span<char> out) {
      std::ranges::fill(out, 0);
      bytes.lend([&](std::string_view in) {
        for (int64_t row = 0; row < rows; ++row) {
          for (int64_t column = 0; column < columns; ++column) {
            const int64_t to = (transposes ? column * rows + row : row * columns + column) * width;
            const int code = at(in, row * stride + column) & ((1 << width) - 1);
            out[to / 8] = static_cast<char>(out[to / 8] | code << to % 8);
          }
        }
      });
    });
  }

  int at(std::string_view in, int64_t index) const {
    const int code = static_cast<unsigned char>(in[index * bits / 8]) >> (index * bits % 8) & ((1 << bits) - 1);
    return code - offset - (is_signed && code >> (bits - 1) != 0 ? 1 << bits : 0);
  }
};

/// A tensor of bytes starts each row on a new one. Where `centers`, the middle of the range is 0.
PackedMatrix packed(const Value* x, int64_t bits, int64_t rows, int64_t columns, bool centers = false) {
  if (!x->constant()) throw Refusal("its weights must be constant");
  if (bits != 2 && bits != 4 && bits != 8) throw Refusal("its weights have ", bits, " bits");
  const Tensor& tensor = *x->constant();
  const bool has_bytes = tensor.dtype() == DType::UInt8;
  if (!has_bytes && bit_width(tensor.dtype()) != bits) throw Refusal("its weights are of the type ", tensor.dtype());
  const int64_t stride = rows < 1 ? 0 : tensor.size() / rows * (has_bytes ? 8 / bits : 1);
  if (columns < 1 || stride < columns || tensor.size() % rows != 0) throw Refusal("its weights do not fit its sizes");
  return {
      tensor, bits, rows, columns, stride, centers && has_bytes ? 1 << (bits - 1) : 0, tensor.dtype() == DType::Int4};
}

int64_t block_size_of(const Node& node) {
  constexpr int64_t largest = 1 << 20;
  const int64_t size = node.get_int("block_size");
  if (size < 1 || size > largest) throw Refusal("its 'block_size' is ", size);
  return size;
}

Value* sized(Builder& build, Value* x, const Ints& sizes) {
  if (!x->sizes() || element_count(*x->sizes()) != element_count(sizes))
    throw Refusal("its scales do not fit its sizes");
  return build.reshape(x, sizes);
}

}  // namespace

// The weights are [N, K], in blocks along K. From opset 21 on the result is what ONNX Runtime's quantizer writes as
// QDQ.
Values mat_mul_n_bits(const Node& node, Builder& build) {
  using enum Op;
  if (node.input(4)) throw Refusal("its input g_idx is not supported");
  const int64_t depth = node.get_int("K"), columns = node.get_int("N"), bits = node.get_int("bits");
  const int64_t block = block_size_of(node), blocks = depth / block + (depth % block > 0 ? 1 : 0);
  Value* zeros = node.input(3);
  const bool has_float_zeros = zeros && is_float(zeros->dtype());
  PackedMatrix codes = packed(operand(node, 1), bits, columns, depth, !zeros);
  const auto by_block = [&](Value* x) { return build.transpose(sized(build, x, {columns, blocks}), {1, 0}); };
  const auto zero_points = [&](DType dtype) {
    return build.constant(packed(zeros, bits, columns, blocks).as(dtype, {blocks, columns}, true));
  };
  Value* scales = by_block(operand(node, 2));
  const DType byte = zeros ? DType::UInt8 : DType::Int8;

  Value* weights = nullptr;
  if (build.opset() >= opset_with_blocks && !has_float_zeros) {
    const DType dtype = bits == 8 ? byte : zeros ? DType::UInt4 : DType::Int4;
    Values inputs{build.constant(codes.as(dtype, {depth, columns}, true)), scales};
    if (zeros) inputs.push_back(zero_points(dtype));
    weights = build.op(DequantizeLinear, inputs, {{"axis", int64_t{0}}, {"block_size", block}});
  } else {
    // A Cast in place of the DequantizeLinear would be folded into weights of four times the size.
    codes = packed(node.input(1), bits, columns, blocks * block, !zeros);
    weights = build.op(DequantizeLinear, {build.constant(codes.as(byte, {blocks, block, columns}, true)),
                                          build.scalar(DType::Float32, 1)});
    const auto spread = [&](Value* x) { return build.reshape(build.cast(x, DType::Float32), {blocks, 1, columns}); };
    if (zeros) weights = build.op(Sub, {weights, spread(has_float_zeros ? by_block(zeros) : zero_points(byte))});
    weights = build.reshape(build.op(Mul, {weights, spread(scales)}), {-1, columns});
    weights = build.cast(build.narrow(weights, 0, 0, depth), scales->dtype());
  }
  return {plus(build, build.op(MatMul, {node.input(0), weights}), node.input(5))};
}

// Gather takes no integers of 4 bits, so each gets a byte.
Values gather_block_quantized(const Node& node, Builder& build) {
  const Ints sizes = need(node.input(0)->sizes(), "the shape of its table");
  if (sizes.size() != 2 || node.get_int("gather_axis") % 2 != 0 || node.get_int("quantize_axis") % 2 == 0)
    throw Refusal("only rows of a matrix, in blocks along each row, are supported");
  const int64_t bits = node.get_int("bits"), rows = sizes[0], block = block_size_of(node);
  const int64_t columns = sizes[1] * (node.input(0)->dtype() == DType::UInt8 ? 8 / std::max<int64_t>(bits, 1) : 1);
  const int64_t blocks = (columns + block - 1) / block;
  Value *indices = operand(node, 1), *scales = sized(build, operand(node, 2), {rows, blocks}), *zeros = node.input(3);
  const auto gathered = [&](const Value* table, int64_t width) {
    const PackedMatrix codes = packed(table, bits, rows, width, !zeros);
    const DType byte = codes.is_signed || codes.offset > 0 ? DType::Int8 : DType::UInt8;
    return build.cast(build.gather(build.constant(codes.as(byte, {rows, width}, false)), indices), scales->dtype());
  };
  Ints owners = iota(columns);
  for (int64_t& owner : owners) owner /= block;
  const auto for_each_column = [&](Value* x) {
    return build.gather(x, build.ints(owners), need(indices->rank(), "the rank of its indices"));
  };
  Value* x = gathered(node.input(0), columns);
  if (zeros) x = build.op(Op::Sub, {x, for_each_column(gathered(zeros, blocks))});
  return {build.op(Op::Mul, {x, for_each_column(build.gather(scales, indices))})};
}

Value* scaled_product(Builder& build, const Values& a, const Values& b) {
  Value* product = build.op(Op::MatMulInteger, {a[0], b[0], per_tensor(build, a[2]), per_tensor(build, b[2])});
  return build.op(Op::Mul, {build.cast(product, b[1]->dtype()), build.op(Op::Mul, {per_tensor(build, a[1]), b[1]})});
}

Values integer_mat_mul(const Node& node, Builder& build) {
  if (node.op_type() == "MatMulIntegerToFloat") {
    return {plus(build,
                 scaled_product(build, {node.input(0), operand(node, 2), node.input(4)},
                                {operand(node, 1), operand(node, 3), node.input(5)}),
                 node.input(6))};
  }
  const Values weights{operand(node, 1), operand(node, 2), node.input(3)};
  const Values quantized = build.node(Op::DynamicQuantizeLinear, {node.input(0)}, {}, 3).outputs();
  return {plus(build, scaled_product(build, quantized, weights), node.input(4))};
}

Values conversion(const Node& node, Builder& build) {
  const Op op = underlying_op(node);
  Values inputs{node.input(0), per_tensor(build, operand(node, 1))};
  if (node.input(2)) inputs.push_back(per_tensor(build, node.input(2)));
  const int bits = bit_width(op == Op::DequantizeLinear ? inputs[0]->dtype()
                             : inputs.size() > 2        ? inputs[2]->dtype()
                                                        : DType::UInt8);
  const bool has_axis = inputs[1]->rank() != 0;
  const int64_t opset = bits == 4 || bits == 16                ? opset_with_blocks
                        : inputs[1]->dtype() != DType::Float32 ? 19
                        : has_axis                             ? 13
                                                               : 10;
  if (build.opset() < opset) throw Refusal("the standard operator needs opset ", opset, " for these operands");
  return {build.op(op, inputs, has_axis ? node.attributes() : Attributes())};
}

}  // namespace onnxcut::lowering::runtime
