// For a chip that has no LeakyRelu: custom_rule IN.onnx OUT.onnx
#include <onnxcut/onnxcut.h>

#include <cstdio>

using namespace onnxcut;

namespace {

// LeakyRelu(x, a) = Max(x, a * x), for 0 < a <= 1
Replacement leaky_relu_as_max(Node& node, Rewriter& build) {
  const float alpha = node.get_float("alpha");
  if (alpha <= 0 || alpha > 1) return no_match;
  return build.maximum(node.input(0), build.with(Op::Mul, node.input(0), alpha));
}

// A rule can also be written as a pattern, like that of the step `rewrite`.
Rule sigmoid_as_tanh() {
  return pattern_rule("sigmoid_as_tanh", "Sigmoid(x) = Tanh(x / 2) / 2 + 1/2", Pattern("(x) => (y) { y = Sigmoid(x) }"),
                      [](const Match& match, Rewriter& build) {
                        Value* tanh = build.op(Op::Tanh, {build.with(Op::Mul, match.tensors.at("x"), 0.5)});
                        return build.with(Op::Add, build.with(Op::Mul, tanh, 0.5), 0.5);
                      });
}

Step lower_for_chip() {
  return {.name = "lower_for_chip",
          .summary = "Replace the activations that our chip lacks",
          .parameters = {{.name = "chip", .description = "Its name, for the metadata.", .required = true}},
          .effect = Effect::KeepsResults,
          .run = [](const Arguments& arguments, StepContext& context) {
            const Rule leaky{
                "leaky_relu_as_max", "LeakyRelu(x, a) = Max(x, a * x)", {Op::LeakyRelu}, leaky_relu_as_max};
            context.rewrite({leaky, sigmoid_as_tanh()});
            context.model().metadata.emplace_back("chip", arguments.text("chip"));
          }};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::fputs("usage: custom_rule IN.onnx OUT.onnx\n", stderr), 2;
  try {
    Catalog catalog = builtin_catalog();
    catalog.steps.push_back(lower_for_chip());

    Job job;
    job.recipe = Recipe::parse(R"({"steps": [{"step": "simplify"}, {"step": "lower_for_chip", "chip": "x1"}]})");
    job.simplify = false;  // Simplifying afterwards could fuse the new nodes again.
    job.verify = true;
    std::fputs(to_text(run_job(argv[1], argv[2], job, catalog)).c_str(), stdout);
    return 0;
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
