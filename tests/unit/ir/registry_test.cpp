#include "onnxcut/ir/registry.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnx/defs/schema.h>

#include "eval/evaluate.h"
#include "infer/inference.h"
#include "infer/signature.h"
#include "io/limits.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/io/io.h"
#include "onnxcut/passes/simplify.h"
#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// The standard operators that libonnx has, each with its schema in every opset that loading knows.
std::map<Op, std::map<int64_t, const onnx::OpSchema*>> standard_schemas() {
  std::map<Op, std::map<int64_t, const onnx::OpSchema*>> schemas;
  for (const onnx::OpSchema& newest : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (!newest.domain().empty()) continue;
    for (int64_t opset = io::limits::oldest_opset; opset <= io::limits::newest_opset; ++opset) {
      if (const auto* schema = find_schema(newest.Name(), opset, "")) schemas[parse_op(newest.Name())][opset] = schema;
    }
  }
  return schemas;
}

TEST(Registry, HasARowForEachStandardOperator) {
  for (auto id = static_cast<size_t>(Op::Return) + 1; id < static_cast<size_t>(Op::FirstRegistered); ++id) {
    const auto op = static_cast<Op>(id);
    EXPECT_EQ(operator_of(op).type, to_string(op));
    EXPECT_EQ(find_operator("", to_string(op)), op);
  }
  EXPECT_GT(standard_schemas().size(), 200);
  EXPECT_FALSE(standard_schemas().contains(Op::Other));
}

TEST(Registry, KnowsTheFirstOpsetOfEachOperator) {
  for (auto op = Op::Abs; is_standard(op); op = static_cast<Op>(static_cast<int>(op) + 1)) {
    for (int64_t opset = io::limits::oldest_opset; opset <= newest_known_opset(); ++opset) {
      EXPECT_EQ(opset >= first_opset(op), operator_version(opset, op) > 0) << to_string(op) << " at " << opset;
    }
  }
}

TEST(Registry, AsksOfEachOperatorWhatAllItsOpsetsAsk) {
  const auto leading_singles = [](const auto& parameters) -> size_t {
    const auto is_single = [](const auto& parameter) { return parameter.GetOption() == onnx::OpSchema::Single; };
    return std::ranges::find_if_not(parameters, is_single) - parameters.begin();
  };
  for (const auto& [op, schemas] : standard_schemas()) {
    SCOPED_TRACE(to_string(op));
    const Arity& ours = operator_of(op).arity;
    Arity loosest{Arity::many, Arity::many, 0};
    for (const auto& [opset, schema] : schemas) {
      if (ours.first_opset_with_operands > 0) {
        EXPECT_EQ(schema->max_input() > 1, opset >= ours.first_opset_with_operands) << opset;
      }
      const bool takes_many = schema->inputs().size() == 1 && schema->max_input() > 1 && schema->max_output() == 1;
      loosest = {std::min(loosest.required_inputs, takes_many ? Arity::many : leading_singles(schema->inputs())),
                 std::min(loosest.required_outputs, leading_singles(schema->outputs())),
                 std::max<size_t>(loosest.most_outputs, schema->max_output())};
    }
    EXPECT_EQ(ours.required_inputs, loosest.required_inputs);
    EXPECT_EQ(ours.required_outputs, loosest.required_outputs);
    // Opset 29, which libonnx does not know, gives LinearAttention a third output.
    EXPECT_EQ(ours.most_outputs, loosest.most_outputs + (op == Op::LinearAttention ? 1 : 0));
  }
}

TEST(Registry, HasTheDefaultsOfEachSchema) {
  for (const auto& [op, schemas] : standard_schemas()) {
    for (const auto& [opset, schema] : schemas) {
      if (schema->deprecated()) continue;
      std::map<std::string, AttributeValue> ours, theirs;
      for (const Attribute& attribute : defaults_of(op, opset)) {
        EXPECT_TRUE(ours.emplace(attribute.name, attribute.value).second) << attribute.name;
        EXPECT_TRUE(*default_of(op, attribute.name, opset) == attribute.value) << attribute.name;
      }
      for (const Signature::Setting& setting : signature_of(op, opset)->attributes) {
        if (setting.fallback && setting.name != "activations") theirs.emplace(setting.name, *setting.fallback);
      }
      EXPECT_TRUE(ours == theirs) << to_string(op) << " at opset " << opset;
    }
  }
}

Model parse(std::string_view imports, std::string_view graph) {
  return parse_text(cat("<ir_version: 8, opset_import: [", imports, "]>\n", graph));
}

const Node& last_node(const Model& model) { return *model.graph().nodes().back(); }

TEST(Registry, HasRowsForTheOperatorsOfOtherDomains) {
  Model model = parse(R"("": 17, "com.microsoft": 1, "ai.onnx.ml": 3)", R"(
      g (uint8[2,1] a, uint8[3] b, float s, uint8 z) => (float[] y) {
        sum = com.microsoft.QLinearAdd(a, s, z, b, s, z, s, z)
        real = com.microsoft.DequantizeLinear(sum, s, z)
        y = ai.onnx.ml.Normalizer(real)
      })");
  infer_shapes(model);
  const OperatorRow& add = row_of(model.graph().nodes()[0]->op());
  EXPECT_EQ(add.underlying, Op::Add);
  EXPECT_EQ(model.graph().nodes()[0]->input(add.second_operand)->name, "b");
  EXPECT_EQ(to_string(model.graph().outputs()[0]->facts.type), "float32[2,3]");
  // A misspelt name would have attached a function to every unknown operator.
  EXPECT_EQ(operator_of(Op::Other).infer, nullptr);
}

TEST(Registry, GivesANodeTheDefaultsOfItsModelsOpset) {
  Model model;
  model = parse(R"("": 12)", R"(g (float[1,1,4,4] x, float[1,4] r, int64[1] b) => (float[] y) {
      s = Softmax(x)
      y = RoiAlign<sampling_ratio=2>(s, r, b) })");
  const Model moved = std::move(model);
  Model copy = moved.clone();
  copy.set_opset({}, 16);
  EXPECT_EQ(moved.graph().nodes()[0]->get_int("axis"), 1);
  EXPECT_EQ(copy.graph().nodes()[0]->get_int("axis"), -1);
  EXPECT_EQ(last_node(moved).get_string("coordinate_transformation_mode"), "output_half_pixel");
  EXPECT_EQ(last_node(copy).get_string("coordinate_transformation_mode"), "half_pixel");
  EXPECT_EQ(last_node(copy).get_int("sampling_ratio"), 2);
  EXPECT_EQ(last_node(copy).attribute_or_default("axis"), nullptr);
}

TEST(Registry, GivesANodeInAFunctionTheDefaultsOfTheFunctionsOpset) {
  const Model model = parse(R"("": 13, "local": 1)", R"(g (float[2,3,4] x) => (float[] y) { y = local.f(x) }
      <domain: "local", opset_import: ["": 12]> f (a) => (b) { b = Softmax(a) })");
  EXPECT_EQ(model.functions[0].body->nodes()[0]->get_int("axis"), 1);
}

TEST(Registry, KnowsTheShapesOfTensorRTsNms) {
  const auto types_with = [](std::string_view attributes) {
    Model model = parse(R"("": 17, "TRT": 1)",
                        cat("g (float16[n,90,4] b, float16[n,90,3] s) => (int32[] count) {",
                            "count, boxes, scores, classes = TRT.EfficientNMS_TRT", attributes, "(b, s) }"));
    infer_shapes(model);
    std::vector<std::string> types;
    for (const Value* output : last_node(model).outputs())
      types.push_back(output->shape() ? to_string(output->facts.type) : "unknown");
    return types;
  };
  EXPECT_THAT(types_with("<max_output_boxes=7>"),
              ElementsAre("int32[n,1]", "float16[n,7,4]", "float16[n,7]", "int32[n,7]"));
  EXPECT_THAT(types_with(""), ElementsAre("int32[n,1]", "unknown", "unknown", "unknown"));
}

// acme.Repeat<times>(x) lays `times` copies of x side by side on its last axis.
Op repeat() {
  static const Op op = register_operator(
      {.domain = "acme",
       .type = "Repeat",
       .opset = 3,
       .traits = Trait::Deterministic,
       .defaults = {{"times", 2}},
       .infer =
           [](Inference& in) {
             Shape shape = in.shape(0);
             shape.back() = shape.back() * in.node.get_int("times");
             in.result() = {in.input(0).dtype(), shape};
           },
       .range = [](const Value& output, const auto& range) { return range(output.producer()->input(0)); }});
  return op;
}

Replacement merge_repeats(Node& outer, Rewriter& build) {
  const Node* inner = outer.input(0)->producer_if(repeat());
  if (!inner) return no_match;
  return build.op(repeat(), {inner->input(0)}, {{"times", inner->get_int("times") * outer.get_int("times")}});
}

class OwnOperator : public testing::Test {
 protected:
  OwnOperator() { repeat(); }
  static constexpr std::string_view imports = R"("": 17, "acme": 2)";
};

TEST_F(OwnOperator, IsInferredSimplifiedAndSaved) {
  Model model = parse(imports, R"(g (float[1,5] x) => (float[] y, int64[] size) {
      a = acme.Repeat(x)
      b = acme.Repeat(x)
      c = acme.Repeat<times=3>(a)
      d = acme.Repeat<times=3>(b)
      y = Add(c, d)
      size = Size(d) })");
  Rules rules = simplify_rules();
  rules.push_back({"merge_repeats", "Repeat(Repeat(x, m), n) = Repeat(x, m * n)", {repeat()}, merge_repeats});
  rewrite(model, rules);

  const Model saved = load_bytes(serialize(model.clone()));
  ASSERT_EQ(saved.graph().nodes().size(), 2);
  const Node& node = *saved.graph().nodes()[0];
  EXPECT_EQ(node.op(), repeat());
  EXPECT_EQ(node.operator_id(), (OperatorId{"acme", "Repeat", ""}));
  EXPECT_EQ(node.get_int("times"), 6);
  EXPECT_EQ(saved.opset("acme"), 2);
  EXPECT_EQ(to_string(saved.graph().ports()[0].declared), "float32[1,30]");
  EXPECT_THAT(saved.graph().outputs()[1]->constant()->ints(), ElementsAre(30));
}

TEST_F(OwnOperator, IsBuiltBoundedAndImported) {
  Model model = parse(R"("": 17)", "g (float[3] x) => (float[3] y) { y = Relu(x) }");
  infer_shapes(model);
  Builder build(model);
  Value* repeated = build.op(repeat(), {model.graph().outputs()[0]});
  model.graph().add_output(repeated, {"z"});
  EXPECT_EQ(repeated->sizes(), Ints{6});
  EXPECT_EQ(range_of(repeated).low, 0);
  EXPECT_EQ(load_bytes(serialize(model)).opset("acme"), 3);

  // The import comes and goes with the nodes.
  model.graph().erase_output(1);
  model.graph().remove_dead_code();
  EXPECT_EQ(load_bytes(serialize(model)).opset("acme"), 0);
}

TEST_F(OwnOperator, IsNotFolded) {
  Model model = parse(imports, "g () => (float[] y) <float[1] c = {1}> { y = acme.Repeat(c) }");
  rewrite(model, simplify_rules());
  EXPECT_EQ(last_node(model).op(), repeat());
  EXPECT_FALSE(evaluate(model, last_node(model)));
}

TEST_F(OwnOperator, IsMergedOnlyIfDeterministic) {
  static const Op noise = register_operator({.domain = "acme", .type = "Noise", .opset = 3});
  Model model = parse(imports, "g (float[1] x) => (float[] y) { a = acme.Noise(x) b = acme.Noise(x) y = Sub(a, b) }");
  rewrite(model, {});
  EXPECT_EQ(std::ranges::count(model.graph().nodes(), noise, &Node::op), 2);
}

TEST_F(OwnOperator, IsUnknownWhereItsRowMayNotHold) {
  constexpr std::string_view graph = "g (float[1] x) => (float[] y) { y = acme.Repeat(x) }";
  EXPECT_EQ(last_node(parse(R"("": 17, "acme": 4)", graph)).op(), Op::Other);
  const Model shadowed =
      parse(imports, cat(graph, R"( <domain: "acme", opset_import: ["": 17]> Repeat (a) => (b) { b = Neg(a) })"));
  EXPECT_NE(shadowed.function_of(last_node(shadowed)), nullptr);
}

TEST_F(OwnOperator, HasItsArityChecked) {
  EXPECT_THAT([] { parse(imports, "g (float[1] x) => (float[] y) { y = acme.Repeat() }"); },
              ThrowsMessage<InputError>(HasSubstr("lacks input 0")));
}

TEST_F(OwnOperator, CannotBeRegisteredTwice) {
  EXPECT_THROW(register_operator({.domain = "acme", .type = "Repeat"}), RequestError);
  EXPECT_THROW(register_operator({.type = "Relu"}), RequestError);
}

}  // namespace
}  // namespace onnxcut
