#include <gtest/gtest.h>

#include <filesystem>

#include "onnxcut/base/error.h"
#include "onnxcut/catalog.h"
#include "onnxcut/inspect/inspect.h"
#include "onnxcut/io/io.h"
#include "onnxcut/verify/compare.h"

namespace onnxcut {
namespace {

constexpr std::string_view chain = R"(<ir_version: 8, opset_import: ["" : 17]>
  g (float[2,3] x) => (float[2,3] y) {
    a = Identity(x)
    b = Sin(a)
    c = Identity(b)
    [magnitude] d = Abs(c)
    e = Identity(d)
    y = Exp(e)
  })";

/// The message with which a verified job refuses to write its result.
std::string refusal(const Job& job, const Catalog& catalog) {
  const std::string input = testing::TempDir() + "verification_in.onnx", output = input + ".out";
  save(parse_text(chain), input);
  std::string message;
  try {
    run_job(input, output, job, catalog);
  } catch (const RequestError& error) {
    message = error.what();
  }
  EXPECT_FALSE(std::filesystem::remove(output));
  std::filesystem::remove(input);
  return message;
}

TEST(Verification, NamesTheFaultyRuleAndWritesNothing) {
  Catalog catalog = builtin_catalog();
  catalog.rules.push_back({"drop_abs", "Abs(x) = x", {Op::Abs}, [](Node& abs, Rewriter&) { return abs.input(0); }});
  const std::string message = refusal({.verify = true}, catalog);
  EXPECT_NE(message.find("drop_abs"), std::string::npos) << message;
  EXPECT_NE(message.find("'magnitude'"), std::string::npos) << message;
}

TEST(Verification, IsOnWherePostProcessingIsReplacedAndBlamesTheStep) {
  Catalog catalog = builtin_catalog();
  const auto spoil = [](const Arguments&, StepContext& context) {
    context.model().graph().outputs()[0]->producer()->set_op(Op::Cos);
  };
  catalog.steps.push_back({.name = "spoil", .effect = Effect::ReplacesPostProcessing, .run = spoil});
  const std::string message =
      refusal({.recipe = Recipe::parse(R"({"version": 1, "steps": [{"step": "spoil"}]})")}, catalog);
  EXPECT_NE(message.find("in no single rule, but in the work of these steps: spoil"), std::string::npos) << message;
}

TEST(Compare, TakesTensorsInMemory) {
  const Model model = parse_text(chain);
  const CompareOptions options{.samples = {{{"x", Tensor::of<float>({2, 3}, std::vector<float>(6, 0))}}}};
  const auto all = [](float value) {
    return std::vector<NamedTensors>{{{"y", Tensor::of<float>({2, 3}, std::vector(6, value))}}};
  };
  EXPECT_EQ(compare_with_outputs(model, all(1), options).verdict, Verdict::Identical);
  EXPECT_EQ(compare_with_outputs(model, all(2), options).verdict, Verdict::Different);
}

TEST(Inspect, ReadsNoWeights) {
  Model model = parse_text(R"(<ir_version: 8, opset_import: ["" : 17]>
    g (float[1,2048] x) => (int64[2,n] y) <float[1] w = {0}> {
      t = Transpose(w)
      h = MatMul(x, t)
      y = NonZero(h)
    })");
  bool was_read = false;
  const Tensor weights = Tensor::deferred(DType::Float32, {2048, 2048}, [&](std::span<char>) { was_read = true; });
  model.graph().initializers()[0]->set_initializer(weights);
  const Inspection inspection = inspect(model, {.find = ".", .draws = true});
  EXPECT_EQ(inspection.weight_bytes, weights.byte_size());
  EXPECT_EQ(inspection.dimensions.at(0).bound, 2048);
  EXPECT_FALSE(was_read);
}

}  // namespace
}  // namespace onnxcut
