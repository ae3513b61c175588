#include "onnxcut/io/io.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnx/defs/schema.h>

#include <atomic>
#include <filesystem>

#include "io/limits.h"
#include "io/pending_model.h"
#include "io/proto.h"
#include "io/rope.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut {
namespace {

using namespace io;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Model parse(std::string_view graph, int opset = 17, int ir_version = 8) {
  return parse_text(cat("<ir_version: ", ir_version, ", opset_import: [\"\": ", opset, "]>\n", graph));
}

Model reloaded(const Model& model) { return load_bytes(serialize(model)); }

/// Such as "y=Add(a,b)", for each node.
std::vector<std::string> listing(const Graph& graph) {
  const auto names = [](const Values& values) {
    std::vector<std::string> list;
    for (const Value* value : values) list.push_back(value ? value->name : "");
    return join(list, ",");
  };
  std::vector<std::string> lines;
  for (const Node* node : graph.nodes()) {
    lines.push_back(cat(names(node->outputs()), '=', node->op_type(), '(', names(node->inputs()), ')'));
  }
  return lines;
}

TEST(Load, KnowsTheOpsetsThatInferenceKnows) { EXPECT_EQ(limits::newest_opset, newest_known_opset()); }

TEST(Load, PassesOperatorsOfOtherOpsetsThrough) {
  const auto op_at = [](int opset) {
    return parse("g (float[1] x) => (float[1] y) { y = Relu(x) }", opset).graph().nodes()[0]->op();
  };
  EXPECT_EQ(op_at(6), Op::Other);
  EXPECT_EQ(op_at(7), Op::Relu);
  EXPECT_EQ(op_at(limits::newest_opset + 1), Op::Other);
}

TEST(Load, GivesEachNameOfADimensionOneSymbol) {
  const Model model =
      parse("g (float[n,?,-1,None,unknown] a, float[n,?,-1,None,unknown] b) => (float[] y) { y = Add(a, b) }");
  const Shape &a = *model.graph().inputs()[0]->shape(), &b = *model.graph().inputs()[1]->shape();
  EXPECT_TRUE(a[0] == b[0]);
  for (size_t axis = 1; axis < a.size(); ++axis) EXPECT_FALSE(a[axis] == b[axis]) << axis;
}

TEST(Load, RefusesEveryCutOffFile) {
  const std::string bytes = serialize(parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(load_bytes(std::string_view(bytes).substr(0, size)), InputError) << size;
  }
}

TEST(Save, MakesNamesUniqueAndKeepsTheInterface) {
  Model model = parse("g (float[1] x) => (float[1] y) { a = Sin(x) b = Cos(a) c = Tan(b) d = Exp(c) y = Abs(d) }");
  const std::vector<Node*> nodes = model.graph().nodes();
  nodes[0]->output()->name = "y";
  nodes[1]->output()->name = "";
  nodes[2]->output()->name = "y_1";
  nodes[3]->output()->name = "x";
  nodes[4]->output()->name = "other";
  nodes[0]->name = nodes[1]->name = "twin";
  const Model result = reloaded(model);
  EXPECT_THAT(listing(result.graph()), ElementsAre("y_2=Sin(x)", "twin_output_0=Cos(y_2)", "y_1=Tan(twin_output_0)",
                                                   "x_1=Exp(y_1)", "y=Abs(x_1)"));
  EXPECT_EQ(result.graph().nodes()[1]->name, "twin_1");
  EXPECT_EQ(serialize(result), serialize(model));
}

TEST(Save, RenamesOnlyWhatClashesWithAnOuterName) {
  Model model = parse(R"(g (bool c, float[1] x) => (float[1] y) {
    t = Neg(x)
    y = If<then_branch = a () => (float[1] r) { u = Sin(t) r = Cos(u) }, else_branch = b () => (float[1] r) { r = Tan(t) }>(c)
  })");
  model.graph().nodes()[0]->output()->name = "u";
  const Model result = reloaded(model);
  const Node& branch = *result.graph().nodes()[1];
  EXPECT_THAT(listing(*branch.get_graph("then_branch")), ElementsAre("u_1=Sin(u)", "r=Cos(u_1)"));
  EXPECT_THAT(listing(*branch.get_graph("else_branch")), ElementsAre("r=Tan(u)"));
}

TEST(Save, AddsAnIdentityWhereAValueCannotBearTheOutputsName) {
  Model model = parse("g (float[1] x) => (float[1] a, float[1] b, float[1] c) { a = Sin(x) b = Cos(x) c = Tan(x) }");
  Graph& graph = model.graph();
  graph.set_output(1, graph.outputs()[0]);
  graph.set_output(2, graph.inputs()[0]);
  graph.remove_dead_code();
  EXPECT_THAT(listing(reloaded(model).graph()), ElementsAre("a=Sin(x)", "b=Identity(a)", "c=Identity(x)"));
}

TEST(Save, RefusesToRenameAnOutput) {
  Model model = parse("g (float[1] x) => (float[1] y) { y = Sin(x) }");
  model.graph().port(0).name = "x";
  EXPECT_THAT([&] { serialize(model); }, ThrowsMessage<RequestError>(HasSubstr("output 'x'")));
}

TEST(Save, RaisesIrVersion3OnlyForAnInitializerInASubgraph) {
  const Model model = parse(R"(g (bool c, float[1] w) => (float[1] y) <float[1] w = {1}> {
    y = If<then_branch = a () => (float[1] r) { r = Cos(w) }, else_branch = b () => (float[1] r) { r = Tan(w) }>(c)
  })",
                            8, 3);
  EXPECT_EQ(reloaded(model).ir_version, 3);
  model.graph().nodes()[0]->get_graph("then_branch")->add_initializer(Tensor::of<float>({1}, {2}));
  const Model raised = reloaded(model);
  EXPECT_EQ(raised.ir_version, 4);
  EXPECT_EQ(raised.graph().inputs().size(), 1);
}

TEST(Save, StatesOnlySizesThatAFileCanState) {
  Model model = parse("g (float[n] x) => (float[rows,?,7,?] y) { t = Sin(x) y = Cos(t) }");
  const Dim n = model.graph().inputs()[0]->shape()->front(), found(Symbol{Origin::Data, "found"});
  for (Node* node : model.graph().nodes()) node->output()->facts.type = {DType::Float32, Shape{n, n * 2, 3, found}};
  Model result = reloaded(model);
  EXPECT_EQ(to_string(result.graph().nodes()[0]->output()->declared), "float32[n,2*n,3,?]");
  EXPECT_EQ(to_string(result.graph().ports()[0].declared), "float32[rows,2*n,3,?]");

  for (Node* node : model.graph().nodes()) node->output()->facts.onnx_inference_differs = true;
  result = reloaded(model);
  EXPECT_FALSE(result.graph().nodes()[0]->output()->declared.shape);
  EXPECT_EQ(to_string(result.graph().ports()[0].declared), "float32[rows,?,?,?]");
}

TEST(TensorProto, ComesBackTheSame) {
  for (const Tensor& tensor : {Tensor::of<int64_t>({2, 1}, {-1, INT64_MAX}), Tensor::of<float>({0, 3}, {}),
                               Tensor::from_strings({2}, {"", "a"}), Tensor(DType::Int4, {3}, "ab")}) {
    EXPECT_EQ(parse_tensor(serialize_tensor(tensor)), tensor);
  }
}

Tensor letters(char letter, int64_t count, const std::function<void()>& on_read) {
  return Tensor::deferred(DType::UInt8, {count}, [=](std::span<char> bytes) {
    on_read();
    std::ranges::fill(bytes, letter);
  });
}

TEST(Save, OfTwoWritersAtOnceTheSecondLeavesTheDataOfTheFirst) {
  std::string folder = testing::TempDir() + "onnxcut-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const std::string path = folder + "/out.onnx";
  const auto model_of = [](char letter) {
    Model model = parse("g (float[1] x) => (float[1] y) { y = Abs(x) }");
    model.graph().add_initializer(letters(letter, 2048, [] {}), "w");
    model.external_data = true;
    return model;
  };
  const Model first = model_of('a'), second = model_of('b');
  PendingModel first_file(first, path), second_file(second, path);
  first_file.commit();
  EXPECT_THAT([&] { second_file.commit(); }, ThrowsMessage<InputError>(HasSubstr("is writing it too")));
  EXPECT_EQ(load(path).graph().initializers()[0]->initializer()->first_bytes(1), "a");
  std::filesystem::remove_all(folder);
}

TEST(Rope, ComputesEachTensorOnceAndOnlyWhenItIsWritten) {
  constexpr int64_t size = 3 << 20;
  std::atomic<int> reads = 0;
  Rope rope;
  std::string expected;
  for (const char letter : {'a', 'b', 'c'}) {
    const Rope::Mark start = rope.mark();
    rope.append(letters(letter, size, [&reads] { ++reads; }));
    rope.append(">");
    rope.insert(start, "<");
    expected += cat('<', std::string(size, letter), '>');
  }
  EXPECT_EQ(reads, 0);
  EXPECT_TRUE(rope.flatten() == expected);
  EXPECT_EQ(reads, 3);
}

TEST(Rope, PassesOnAFailureFromAnyThread) {
  Rope rope;
  for (int i = 0; i < 4; ++i) rope.append(letters('a', 3 << 20, [i] { i == 1 ? throw RequestError("no") : void(); }));
  EXPECT_THROW(rope.flatten(), RequestError);
}

}  // namespace
}  // namespace onnxcut
