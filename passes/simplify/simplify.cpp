#include "onnxcut/passes/simplify.h"

#include "onnxcut/passes/fold.h"
#include "onnxcut/passes/functions.h"
#include "onnxcut/rewrite/rewriter.h"
#include "simplify/families.h"
#include "simplify/kernels.h"

namespace onnxcut {
namespace {

/// For rules that trade one operator that moves data for another.
Rules for_movable_types(Rules rules) {
  for (Rule& rule : rules) {
    rule.apply = [apply = std::move(rule.apply)](Node& root, Rewriter& build) {
      return every_operator_moves(root.input(0)->dtype(), build.opset()) ? apply(root, build) : no_match;
    };
  }
  return rules;
}

}  // namespace

Rules simplify_rules() {
  const std::vector<Rules> families = {
      folding_rules(),

      // Moving data and computing shapes.
      noop_rules(),
      size_rules(),
      for_movable_types(reshape_rules()),
      for_movable_types(transpose_rules()),
      for_movable_types(slice_rules()),
      for_movable_types(gather_rules()),
      for_movable_types(concat_rules()),
      for_movable_types(expand_rules()),
      for_movable_types(scatter_rules()),
      for_movable_types(batch_rules()),
      for_movable_types(region_rules()),

      // Arithmetic, fusion and control flow.
      inlining_rules(),
      cast_rules(),
      clip_rules(),
      arithmetic_rules(),
      reduction_rules(),
      logic_rules(),
      optional_part_rules(),
      affine_rules(),
      gemm_rules(),
      window_rules(),
      activation_rules(),
      normalization_rules(),
      branch_rules(),
      loop_rules(),
      sequence_rules(),
  };
  Rules rules;
  for (const Rules& family : families) rules.insert(rules.end(), family.begin(), family.end());
  return rules;
}

}  // namespace onnxcut
