// Operators that only rearrange axes, as Reshape and Transpose.

#include "lowering/rewrites.h"
#include "lowering/shapes.h"

namespace onnxcut::lowering {

Replacement lower_to_reshape(Node& node, Builder& build) {
  return has_elements(node.output()) ? build.reshape(node.input(0), *node.output()->sizes()) : nullptr;
}

Replacement lower_block_move(Node& node, Builder& build) {
  const Ints in = *node.input(0)->sizes(), out = *node.output()->sizes();
  if (element_count(in) == 0) return no_match;
  const int64_t block = node.get_int("blocksize");
  const auto moved = [&](const Ints& sizes, const Ints& order) {
    return build.reshape(build.transpose(build.reshape(node.input(0), sizes), order), out);
  };
  if (node.op() == Op::SpaceToDepth) return moved({in[0], in[1], out[2], block, out[3], block}, {0, 3, 5, 1, 2, 4});
  return node.get_string("mode") == "CRD" ? moved({in[0], out[1], block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3})
                                          : moved({in[0], block, block, out[1], in[2], in[3]}, {0, 3, 4, 1, 5, 2});
}

}  // namespace onnxcut::lowering
