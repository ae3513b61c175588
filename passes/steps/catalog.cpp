#include "onnxcut/catalog.h"

#include "lowering/lowering.h"
#include "onnxcut/passes/simplify.h"
#include "steps/steps.h"

namespace onnxcut {
namespace {

Steps builtin_steps() {
  const std::vector<Steps> topics = {
      cut_steps(),

      name_steps(),
      shape_steps(),
      interface_steps(),
      node_steps(),
      graft_steps(),
      rewrite_steps(),

      {static_step()},

      detection_steps(),
      {letterbox_step()},

      target_steps(),
      lowering_steps(),

      simplify_steps(),
      opset_steps(),

      representation_steps(),
      assert_steps(),
      {include_step()},
  };
  Steps steps;
  for (const Steps& topic : topics) steps.insert(steps.end(), topic.begin(), topic.end());
  return steps;
}

std::vector<std::string> lowering_names() {
  std::vector<std::string> names;
  for (const lowering::Lowering& lowering : lowering::lowerings()) names.push_back(lowering.name);
  return names;
}

}  // namespace

const Catalog& builtin_catalog() {
  static const Catalog catalog{builtin_steps(), simplify_rules(), builtin_recipes(), lowering_names()};
  return catalog;
}

}  // namespace onnxcut
