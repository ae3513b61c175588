#include "static/lower/lower.h"

#include <algorithm>
#include <cmath>

#include "analysis/look_through.h"
#include "analysis/operators.h"

namespace onnxcut {
namespace {

// A quantized or fused operator stays as it is, since the float operator behind it would round in another way.
Lowering lowering_of_extension(const Node& node) {
  const Op op = underlying_op(node);
  if (op == Op::Concat) return lower_concat;
  if (is_elementwise(op)) return lower_elementwise;
  const bool is_layer = computes(node, {Op::AveragePool, Op::Conv, Op::DequantizeLinear, Op::Gemm,
                                        Op::GlobalAveragePool, Op::QuantizeLinear, Op::Softmax});
  return is_layer ? lower_layer : nullptr;
}

}  // namespace

Lowering lowering_of(const Node& node) {
  const Op op = node.op();
  if (!is_standard(op)) return is_opaque(node) ? nullptr : lowering_of_extension(node);
  if (is_reshaping(op)) return lower_reshape;
  if (is_elementwise(op)) return lower_elementwise;
  if (is_reduction(op)) return lower_reduction;
  switch (op) {
    case Op::ArgMax:
    case Op::ArgMin: return lower_arg_extreme;
    case Op::CumSum:
    case Op::Hardmax:
    case Op::LogSoftmax:
    case Op::Softmax: return lower_along_axis;
    case Op::AveragePool:
    case Op::BatchNormalization:
    case Op::Conv:
    case Op::ConvInteger:
    case Op::ConvTranspose:
    case Op::DepthToSpace:
    case Op::DequantizeLinear:
    case Op::EyeLike:
    case Op::GlobalAveragePool:
    case Op::GlobalLpPool:
    case Op::GlobalMaxPool:
    case Op::GroupNormalization:
    case Op::InstanceNormalization:
    case Op::LayerNormalization:
    case Op::LpNormalization:
    case Op::LpPool:
    case Op::LRN:
    case Op::MatMulInteger:
    case Op::MaxPool:
    case Op::QLinearConv:
    case Op::QLinearMatMul:
    case Op::QuantizeLinear:
    case Op::RMSNormalization:
    case Op::SpaceToDepth:
    case Op::Trilu: return lower_layer;
    case Op::Gemm:
    case Op::MatMul: return lower_matrix_product;
    case Op::GridSample:
    case Op::RoiAlign: return lower_sampler;
    case Op::Scatter:
    case Op::ScatterElements: return lower_scatter_elements;
    case Op::Shape:
    case Op::Size: return lower_shape;
    case Op::Compress: return lower_compress;
    case Op::Concat: return lower_concat;
    case Op::ConstantOfShape: return lower_constant_of_shape;
    case Op::DynamicQuantizeLinear: return lower_dynamic_quantization;
    case Op::Einsum: return lower_einsum;
    case Op::Expand: return lower_expand;
    case Op::Gather: return lower_gather;
    case Op::GatherElements: return lower_gather_elements;
    case Op::GatherND: return lower_gather_nd;
    case Op::If: return lower_if;
    case Op::Loop: return lower_loop;
    case Op::NonMaxSuppression: return lower_nms;
    case Op::NonZero: return lower_non_zero;
    case Op::OneHot: return lower_one_hot;
    case Op::Pad: return lower_pad;
    case Op::Range: return lower_range;
    case Op::Resize: return lower_resize;
    case Op::ScatterND: return lower_scatter_nd;
    case Op::Slice: return lower_slice;
    case Op::Split: return lower_split;
    case Op::Tile: return lower_tile;
    case Op::TopK: return lower_top_k;
    case Op::Transpose: return lower_transpose;
    case Op::Unique: return lower_unique;
    default: return nullptr;
  }
}

Dim size_at(const Value& sizes, int64_t index) {
  if (const auto fixed = known_ints(&sizes)) return fixed->at(index);
  return sizes.facts.elements ? sizes.facts.elements->at(index) : Dim(Symbol());
}

int64_t bound_of(double high) { return high < 1e15 ? static_cast<int64_t>(std::ceil(high)) : unbounded; }

Value* element_of(Builder& build, Value* list, int64_t index) {
  return build.gather(build.cast(list, DType::Int64), build.scalar_int(index));
}

std::unordered_set<const Node*> nodes_after(const Node& first) {
  std::vector<const Node*> pending = {&first};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Value* output : node->outputs()) {
      for (const Use& use : output ? output->uses() : std::vector<Use>{}) {
        const Node* consumer = use.node->op() == Op::Return ? use.node->graph().owner() : use.node;
        if (consumer && seen.insert(consumer).second) pending.push_back(consumer);
      }
    }
  }
  return seen;
}

bool is_sorted_later(const Node& node) {
  return std::ranges::any_of(nodes_after(node),
                             [](const Node* later) { return later->is({Op::NonMaxSuppression, Op::TopK}); });
}

Values operands_after(Padder& padder, const Node& node, Values first) {
  while (first.size() < node.inputs().size()) first.push_back(padder.operand(node, first.size()));
  return first;
}

const Value* unreshaped(const Value* value) { return look_through(value, Through::Reshapes); }

}  // namespace onnxcut
