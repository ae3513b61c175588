#include "onnxcut/catalog.h"

#include "onnxcut/passes/simplify.h"
#include "steps/steps.h"

namespace onnxcut {
namespace {

Steps builtin_steps() {
  const std::vector<Steps> topics = {
      cutting_steps(),

      naming_steps(),      shaping_steps(),    interface_steps(), editing_steps(), grafting_steps(), rewriting_steps(),

      {static_step()},

      detection_steps(),

      target_steps(),

      simplifying_steps(), converting_steps(),

      respelling_steps(),  asserting_steps(),  {include_step()},
  };
  Steps steps;
  for (const Steps& topic : topics) steps.insert(steps.end(), topic.begin(), topic.end());
  return steps;
}

}  // namespace

const Catalog& builtin_catalog() {
  static const Catalog catalog{builtin_steps(), simplify_rules(), builtin_recipes()};
  return catalog;
}

}  // namespace onnxcut
