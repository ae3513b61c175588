#include "simplify/simplify.h"

#include "fold/fold.h"
#include "simplify/families.h"

namespace onnxcut {

Rules simplify_rules() {
  const std::vector<Rules> families = {
      folding_rules(),

      // Moving data and computing shapes.

      // Arithmetic, fusion and control flow.
  };
  Rules rules;
  for (const Rules& family : families) rules.insert(rules.end(), family.begin(), family.end());
  return rules;
}

}  // namespace onnxcut
