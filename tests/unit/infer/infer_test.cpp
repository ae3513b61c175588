#include "onnxcut/infer/infer.h"

#include <gtest/gtest.h>

#include "onnxcut/base/text.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/io/io.h"

namespace onnxcut {
namespace {

Model inferred(std::string_view graph) {
  Model model = parse_text(cat(R"(<ir_version: 8, opset_import: ["" : 17, "local" : 1]> g )", graph));
  EXPECT_FALSE(infer_shapes(model));
  return model;
}

std::string result_type(std::string_view graph) { return to_string(inferred(graph).graph().outputs()[0]->facts.type); }

TEST(Inference, DoesArithmeticOnSymbols) {
  EXPECT_EQ(result_type(R"((float[N,3,H,8] x, float[4,3,3,3] w) => (float[] y) <int64[2] to = {0,-1}> {
    c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)
    both = Concat<axis=0>(c, c)
    y = Reshape(both, to)
  })"),
            "float32[2*N,16*floor((H + 1)/2)]");
}

TEST(Inference, FollowsTheValuesOfShapes) {
  EXPECT_EQ(result_type(R"((float[N,6] x) => (float[] y) <int64[2] by = {1,2}, int64[1] two = {2}> {
    s = Shape(x)
    half = Div(s, by)
    to = Concat<axis=0>(half, two)
    y = Reshape(x, to)
  })"),
            "float32[N,3,2]");
}

TEST(Inference, BroadcastsTheLettersOfAnEinsum) {
  const auto einsum = [](std::string_view equation) {
    return result_type(
        cat(R"((float[1,2,3] a, float[N,3,4] b) => (float[] y) { y = Einsum<equation=")", equation, R"(">(a, b) })"));
  };
  EXPECT_EQ(einsum("bij,bjk->kb"), "float32[4,N]");
  EXPECT_EQ(einsum("...ij, ...jk -> i...k"), "float32[2,N,4]");
  EXPECT_EQ(einsum("...zj,...ja"), "float32[N,4,2]");
  EXPECT_EQ(einsum("bIj,bjK->KI"), "float32[4,2]");
  EXPECT_EQ(einsum("...Zj,...ja"), "float32[...]");
  EXPECT_EQ(einsum("bij,bjk,k->i"), "float32[...]");
}

TEST(Inference, FollowsSizesThroughInt32) {
  EXPECT_EQ(result_type(R"((float[N,H,6] x) => (float[] y) <int32[3] more = {0,1,0}> {
    s = Shape(x)
    narrow = Cast<to=6>(s)
    sum = Add(narrow, more)
    wide = Cast<to=7>(sum)
    y = ConstantOfShape(wide)
  })"),
            "float32[N,H + 1,6]");
}

TEST(Inference, KeepsTheSizesThatComputedPadsLeaveAlone) {
  EXPECT_EQ(result_type(R"((float[N,3,H] x, int64[2] last) => (float[] y)
      <int64[4] rest = {1,0,0,0}, int64[2] pairs = {-1,2}, int64[3] reversed = {2,1,0}, int64[1] flat = {-1}> {
    all = Concat<axis=0>(last, rest)
    table = Reshape(all, pairs)
    ordered = Gather(table, reversed)
    sides = Transpose(ordered)
    list = Reshape(sides, flat)
    pads = Cast<to=7>(list)
    y = Pad(x, pads)
  })"),
            "float32[N,4,?]");
}

TEST(Inference, BoundsWhatTheDataDecides) {
  const Model model = inferred("(float[3,4] x) => (int64[] y) { y = NonZero(x) }");
  const Value* y = model.graph().outputs()[0];
  const Symbol* count = y->shape()->at(1).symbol();
  EXPECT_EQ(count->origin, Origin::Data);
  EXPECT_EQ(count->bounds.high, 12);
  EXPECT_EQ(model.value(count->source), y);
}

TEST(Inference, KeepsItsSymbolsWhenAskedAgain) {
  Model model = inferred("(float[3,4] x) => (int64[] y) { y = NonZero(x) }");
  const Facts before = model.graph().outputs()[0]->facts;
  infer_node(model, *model.graph().nodes()[0]);
  EXPECT_EQ(model.graph().outputs()[0]->facts, before);
}

TEST(Inference, BelievesOnlyTheSizesThatALoopKeeps) {
  EXPECT_EQ(result_type(R"((float[1,4] x, int64 n) => (float[] y) {
    y = Loop(n, , x) <body = b (int64 i, bool go, float[1,4] rows) => (bool again, float[1,4] more) {
      again = Identity(go)
      more = Concat<axis=0>(rows, x)
    }>
  })"),
            "float32[?,4]");
}

TEST(Inference, SeesThroughBranchesAndFunctions) {
  EXPECT_EQ(result_type(R"((float[N,2] x, bool flag) => (float[] y) {
    y = If<then_branch = t () => (float[] a) { a = local.Twice<along=1>(x) }, else_branch = e () => (float[] b) { b = Neg(x) }>(flag)
  }
  <domain: "local", opset_import: ["" : 17]>
  Twice <along> (v) => (r) { r = Concat<axis: int = @along>(v, v) })"),
            "float32[N,?]");
}

TEST(Inference, NamesTheNodeThatCannotRun) {
  Model model = parse_text(
      R"(<ir_version: 8, opset_import: ["" : 17]> g (float[100,4] a, float[99,1] b) => (float[] y) { y = Mul(a, b) })");
  EXPECT_EQ(infer_shapes(model).value().reason, "the shapes [100,4] and [99,1] do not broadcast");
}

TEST(ValueRange, FollowsClippedBoxesButNotACastOfNaN) {
  const Model model = inferred(R"((float[4] x) => (float[] y, int64[] n) <float low = {0}, float high = {10}> {
    c = Clip(x, low, high)
    y = Sub(c, high)
    n = Cast<to=7>(c)
  })");
  EXPECT_EQ(range_of(model.graph().outputs()[0]).low, -10);
  EXPECT_EQ(range_of(model.graph().outputs()[0]).high, 0);
  EXPECT_LT(range_of(model.graph().outputs()[1]).low, 0);
}

}  // namespace
}  // namespace onnxcut
