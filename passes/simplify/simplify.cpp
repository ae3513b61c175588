#include "simplify/simplify.h"

#include "fold/fold.h"
#include "simplify/families.h"

namespace onnxcut {

Rules simplify_rules() {
  const std::vector<Rules> families = {
      folding_rules(),

      // Moving data and computing shapes.
      noop_rules(),
      size_rules(),
      reshape_rules(),
      transpose_rules(),
      slice_rules(),
      gather_rules(),
      concat_rules(),
      expand_rules(),
      scatter_rules(),
      batch_rules(),
      region_rules(),

      // Arithmetic, fusion and control flow.
  };
  Rules rules;
  for (const Rules& family : families) rules.insert(rules.end(), family.begin(), family.end());
  return rules;
}

}  // namespace onnxcut
