#include "cli/foreign_flags.h"

#include <algorithm>

#include "onnxcut/catalog.h"

namespace onnxcut::cli {
namespace {

struct Advice {
  std::vector<std::string_view> flags;  // without their leading dashes
  std::string_view text;
};

/// The flags of docs/coming-from.md, and those of trtexec and the exporters that people try first.
std::vector<Advice> table() {
  return {
      {{"fp16", "half", "fp16-quantize", "fp-to-fp16"}, "write --recipe float16"},
      {{"fp32"}, "write --recipe float32"},
      {{"dtype"}, "write --recipe float16, or --recipe float32"},
      {{"int8", "quantize"}, "onnxcut does not quantize; `onnxcut split` writes the network alone for a quantizer"},
      {{"overwrite-input-shape", "input-shapes", "override-input-shapes", "shapes", "shape", "imgsz"},
       "write --input-shape NAME:1,3,640,640, once for each input"},
      {{"batch", "batch-size"}, "write --recipe set_batch --set size=N"},
      {{"test-input-shape"}, "--verify tries several sizes, and --data PATH gives your own inputs"},
      {{"check", "check-n", "model-check"}, "write --verify"},
      {{"input-data-path", "model-check-inputs", "load-inputs"}, "write --data PATH"},
      {{"check-rtol", "check-atol"}, "write `onnxcut compare A B --rtol X --atol X`"},
      {{"onnxrt", "load-outputs"}, "write `onnxcut compare MODEL --expect PATH`"},
      {{"skip-optimization", "skip-optimizations", "skip-optimizer", "skip-fusion-patterns"},
       "write --skip RULE, or --no-simplify"},
      {{"skip-fuse-bn"}, "write --skip fuse_batch_norm"},
      {{"skip-constant-folding", "no-constant-folding"}, "write --skip fold_constants fold_shapes"},
      {{"list-default-optimizers"}, "write `onnxcut list rules`"},
      {{"unused-output"}, "write --recipe remove_outputs --set outputs=NAME"},
      {{"onnx-outputs"}, "write --outputs NAME, or --recipe add_outputs --set outputs=NAME"},
      {{"input-op-names", "input-names"}, "write --inputs NAME"},
      {{"output-op-names", "output-names"}, "write --outputs NAME"},
      {{"input-onnx-file-path", "onnx", "model", "input-model"}, "name the model first, with no option"},
      {{"output-onnx-file-path", "output-model"}, "write -o OUT"},
      {{"non-verbose"}, "write -q"},
      {{"save-as-external-data", "save-external-data"}, "write --recipe external_data"},
      {{"target-opset", "opset-version"}, "write --opset N"},
      {{"set-unbounded-dds-upper-bound"}, "write --static"},
      {{"op", "attrs"}, "the steps `insert` and `replace` add nodes; see `onnxcut list steps`"},
      {{"no-large-tensor", "size-threshold"}, "leave it out: folding has a size budget"},
      {{"mutable-initializer"}, "leave it out: an input with a default stays one without --freeze-inputs"},
      {{"skip-shape-inference", "no-shape-infer"}, "leave it out: shapes are always inferred"},
      {{"simplify", "slim", "fold-constants", "toposort", "cleanup", "include-subgraph", "dynamic-input-shape"},
       "leave it out: that is the default"},
  };
}

}  // namespace

std::string advice_on_foreign_flag(std::string_view flag) {
  std::string name = lowercase(flag.substr(std::min(flag.find_first_not_of('-'), flag.size())));
  std::ranges::replace(name, '_', '-');
  for (const Advice& advice : table()) {
    if (std::ranges::count(advice.flags, name) > 0) return std::string(advice.text);
  }
  std::ranges::replace(name, '-', '_');
  const Catalog& catalog = builtin_catalog();
  const bool is_recipe = std::ranges::count(catalog.recipes, name, &BuiltinRecipe::name) > 0 ||
                         std::ranges::count(catalog.steps, name, &Step::name) > 0;
  return is_recipe ? "write --recipe " + name : "";
}

}  // namespace onnxcut::cli
