// Rules that make matrix products out of their parts.
#include <algorithm>

#include "onnxcut/ops/views.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/operands.h"
#include "simplify/rebuild.h"

namespace onnxcut {
namespace {

// A product of two matrices that a Gemm could compute. ONNX Runtime has no Gemm for integers.
bool is_matrix_product(const Node& node) {
  return node.input(0)->rank() == 2 && node.input(1)->rank() == 2 && is_float(node.output()->dtype()) &&
         node.output()->dtype() != DType::BFloat16 && !is_quantized(node);
}

Node& gemm_for(const Node& product, const Values& inputs, Attributes attributes, Rewriter& build) {
  return named_after(product, build.node(Op::Gemm, inputs, std::move(attributes)));
}

Replacement fuse_gemm(Node& root, Rewriter& build) {
  for (const size_t side : {0, 1}) {
    const Node* product = sole_producer(root.input(side), {Op::Gemm, Op::MatMul});
    if (!product || product->input(2) || !is_matrix_product(*product) || is_quantized(root)) continue;
    if (!keeps_shape_of(root, product->output()) || build.opset() < 7) continue;
    if (rounding_is_amplified(root.output(), build)) return no_match;
    const Attributes attributes = without_attribute(product->attributes(), "beta");
    return gemm_for(*product, {product->input(0), product->input(1), root.input(1 - side)}, attributes, build).output();
  }
  return no_match;
}

// `fuse_batch_norm` needs a layer with a bias, which a MatMul does not have.
Replacement gemm_before_norm(Node& norm, Rewriter& build) {
  Node* product = sole_producer(norm.input(0), {Op::MatMul});
  if (!product || !is_matrix_product(*product) || !product->input(1)->constant() || build.opset() < 11) return no_match;
  if (rounding_is_amplified(norm.output(), build)) return no_match;
  build.replace(product->output(), gemm_for(*product, product->inputs(), {}, build).output());
  return edited;
}

Replacement fuse_gemm_transpose(Node& product, Rewriter& build) {
  if (!is_matrix_product(product) || (product.op() == Op::MatMul && build.opset() < 11)) return no_match;
  for (const size_t side : {0, 1}) {
    const Node* transpose = product.input(side)->producer_if(Op::Transpose);
    if (!transpose || permutation_of(*transpose) != Ints{1, 0} || is_quantized(*transpose)) continue;
    if (rounding_is_amplified(product.output(), build)) return no_match;
    Values inputs = product.inputs();
    inputs[side] = transpose->input(0);
    const std::string flag = side == 0 ? "transA" : "transB";
    Attributes attributes = without_attribute(product.attributes(), flag);
    if (product.get_int(flag) == 0) attributes.push_back({flag, int64_t{1}});
    return gemm_for(product, inputs, attributes, build).output();
  }
  return no_match;
}

// Whether `matrix` is `tensor` with all axes but the last flattened, or the reverse.
bool has_rows_of(const Value* matrix, const Value* tensor) {
  if (matrix->rank() != 2 || !(tensor->rank() > 2)) return false;
  return matrix->shape()->back() == tensor->shape()->back() && provably_lt(0, tensor->shape()->back());
}

// Exporters flatten a batch into rows for Gemm, and compute its shape to restore it. MatMul takes it as it is.
Replacement unflatten_product(Node& restore, Rewriter& build) {
  using enum Op;
  const Node* product = sole_producer(restore.input(0), {Gemm, MatMul});
  const Node* flatten = product ? sole_producer(product->input(0), {Flatten, Reshape}) : nullptr;
  if (!flatten || !is_matrix_product(*product) || is_quantized(*flatten)) return no_match;
  Value* x = flatten->input(0);
  if (!has_rows_of(flatten->output(), x) || !has_rows_of(product->output(), restore.output())) return no_match;
  const auto& before = *x->shape();
  const auto& after = *restore.output()->shape();
  if (!std::equal(before.begin(), before.end() - 1, after.begin(), after.end() - 1)) return no_match;
  Value* bias = product->input(2);
  const bool is_plain_product =
      product->op() == MatMul || (product->get_int("transA") == 0 && product->get_int("transB") == 0 &&
                                  product->get_float("alpha") == 1 && product->get_float("beta") == 1);
  if (!is_plain_product || (bias && bias->rank() != 1) || rounding_is_amplified(restore.output(), build))
    return no_match;
  const Node& batched = named_after(*product, build.node(MatMul, {x, product->input(1)}));
  return bias ? build.op(Add, {batched.output(), bias}) : batched.output();
}

bool has_distinct_letters(std::string term) {
  std::ranges::sort(term);
  return std::ranges::adjacent_find(term) == term.end() && std::ranges::count(term, '.') == 0;
}

// "bij,bjk->bik", with any number of batch letters, which the second operand may lack.
Replacement einsum_to_matmul(Node& einsum, Rewriter& build) {
  std::string equation = einsum.get_string("equation");
  std::erase(equation, ' ');
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (einsum.inputs().size() != 2 || arrow == std::string::npos || comma > arrow) return no_match;
  const std::string left = equation.substr(0, comma);
  const std::string right = equation.substr(comma + 1, arrow - comma - 1);
  if (left.size() < 2 || right.size() < 2 || !has_distinct_letters(left + right.back())) return no_match;
  const std::string batch = left.substr(0, left.size() - 2);
  const std::string matrix = {left.back(), right.back()};
  if (!(batch + matrix).ends_with(right)) return no_match;
  if (equation.substr(arrow + 2) != left.substr(0, left.size() - 1) + right.back()) return no_match;
  // Einsum broadcasts a summed axis of size 1, and MatMul does not.
  const auto* a = einsum.input(0)->shape();
  const auto* b = einsum.input(1)->shape();
  if (!a || !b || a->size() != left.size() || b->size() != right.size() || a->back() != (*b)[b->size() - 2])
    return no_match;
  if (!is_float(einsum.output()->dtype()) || rounding_is_amplified(einsum.output(), build)) return no_match;
  return build.op(Op::MatMul, einsum.inputs());
}

}  // namespace

Rules gemm_rules() {
  using enum Op;
  constexpr Exactness rounds = Exactness::ChangesRounding;
  return {
      {"fuse_gemm", "MatMul(a, b) + c = Gemm(a, b, c), for matrices", {Add}, fuse_gemm, rounds},
      {"gemm_before_norm",
       "BatchNormalization(MatMul(x, w)) = BatchNormalization(Gemm(x, w))",
       {BatchNormalization},
       gemm_before_norm,
       rounds},
      {"fuse_gemm_transpose",
       "Gemm(Transpose(a), b) = Gemm<transA>(a, b)",
       {Gemm, MatMul},
       fuse_gemm_transpose,
       rounds},
      {"unflatten_product",
       "Reshape(Gemm(Reshape(x, [-1, k]), w, b)) = MatMul(x, w) + b",
       {Reshape},
       unflatten_product,
       rounds},
      {"einsum_to_matmul", "Einsum<bij,bjk->bik>(a, b) = MatMul(a, b)", {Einsum}, einsum_to_matmul, rounds},
  };
}

}  // namespace onnxcut
