// A pattern, a NUL and a replacement, applied to a small model.
#include "onnxcut/passes/pattern.h"

#include "fuzz.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/io/io.h"

using namespace onnxcut;

void fuzz(std::string_view bytes) {
  static const Model original = parse_text(R"(<ir_version: 8, opset_import: ["" : 17]>
    g (float[n,3,8,8] x, bool flag) => (float[n,3,8,8] y, int64[n,3,8,2] i)
    <float[3,3,1,1] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}, float two = {2}, int64[1] k = {2}> {
      c = Conv<strides = [1, 1]>(x, w)
      l = LeakyRelu<alpha = 0.1>(c)
      m = Mul(l, two)
      v, i = TopK(m, k)
      y = If<then_branch = a () => (p) { p = Relu(m) }, else_branch = b () => (q) { s = Sigmoid(m) q = Mul(m, s) }>(flag)
    })");
  const size_t end = std::min(bytes.find('\0'), bytes.size());
  const Pattern pattern(bytes.substr(0, end));
  const std::string_view replacement = bytes.substr(std::min(end + 1, bytes.size()));
  check_replacement(pattern, replacement);
  Model model = original.clone();
  infer_shapes(model);
  Miss nearest;
  replace_matches(model, pattern, replacement, &nearest);
  infer_shapes(model);
  serialize(model);
}
