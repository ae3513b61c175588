// Reads a recipe, and runs it on a small model.
#include <algorithm>

#include "fuzz.h"
#include "onnxcut/catalog.h"
#include "onnxcut/io/io.h"

using namespace onnxcut;

void fuzz(std::string_view bytes) {
  static const Model model = parse_text(R"(<ir_version: 8, opset_import: ["" : 17]>
    g (float[batch,3,8,8] images) => (float[batch,48,4] boxes, float[batch,48,4] scores)
    <int64[3] target = {0, 48, 4}, float two = {2}> {
      features = Relu(images)
      rows = Reshape(features, target)
      boxes = Mul(rows, two)
      scores = Sigmoid(rows)
    })");
  std::string json = to_json(Recipe::parse(bytes).document);
  std::ranges::replace(json, '/', '_');  // so that no path leaves the current folder
  const Plan plan = make_plan({Recipe::parse(json)}, builtin_catalog());
  Model copy = model.clone();
  run_plan(copy, plan, builtin_catalog());
}
