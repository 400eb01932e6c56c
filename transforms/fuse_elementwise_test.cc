#include "transforms/fuse_elementwise.h"

#include "ir/compose.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(FuseElementwise, ComposesMapsWhoseUsersAllFuse) {
  ExpectRewrite(FuseElementwise, R"(
    %x = input() type=f32[2,3]
    %c = constant() value=f32[1,1]{2}
    %two = broadcast(%c) shape=[2,3]
    %t = map(%x, %two, %x) expr={add(mul($0:f32, $1:f32), $2:f32)}
    %s = map(%t) expr={sigmoid($0:f32)}
    %y = map(%t, %s) expr={mul($0:f32, $1:f32)} from "last" "Mul"
    return "y" %y)",
                R"(
    %x = input() type=f32[2,3]
    %y = map(%x) expr={t = add(mul($0:f32, 2:f32), $0:f32); mul(t, sigmoid(t))}
        from "last" "Mul"
    return "y" %y)");
}

TEST(FuseElementwise, ComputesNothingTwice) {
  ExpectUnchanged(FuseElementwise, R"(
    %x = input() type=f32[1,2,2]
    %shared = matmul(%x, %x)
    %a = map(%shared) expr={neg($0:f32)}
    %b = map(%shared) expr={abs($0:f32)}
    %c = map(%b) expr={exp($0:f32)}
    return "a" %a, "b" %b, "c" %c)");
}

TEST(FuseElementwise, KeepsOneOperand) {
  ExpectUnchanged(FuseElementwise, R"(
    %c = constant() value=f32[]{2}
    %y = map(%c) expr={neg($0:f32)}
    return "y" %y)");
}

TEST(FuseElementwise, ReachesAMatmulThroughAReshape) {
  ExpectRewrite(FuseElementwise, R"(
    %x = input() type=f32[1,4,4]  %k = input() type=f32[1,1,4]
    %p = matmul(%x, %x) epilogue={neg($0:f32)} from "fc" "MatMul"
    %r = reshape(%p) shape=[2,2,4]
    %bias = broadcast(%k) shape=[2,2,4]
    %y = map(%bias, %r) expr={cast:f16(sub($0:f32, $1:f32))}
    return "y" %y)",
                R"(
    %x = input() type=f32[1,4,4]  %k = input() type=f32[1,1,4]
    %bias = broadcast(%k) shape=[1,4,4] from "fc" "MatMul"
    %p = matmul(%x, %x, %bias) epilogue={cast:f16(sub($1:f32, neg($0:f32)))}
        from "fc" "MatMul"
    %y = reshape(%p) shape=[2,2,4] from "fc" "MatMul"
    return "y" %y)");
}

TEST(FuseElementwise, ChoosesTheLaterOfTwoProducts) {
  ExpectRewrite(FuseElementwise, R"(
    %x = input() type=f32[1,1,3]  %w = input() type=f32[1,1,1]
    %a = conv(%x, %w) axes=[()] from "first" "Conv"
    %b = conv(%x, %w) axes=[()] from "second" "Conv"
    %y = map(%a, %b) expr={add($0:f32, $1:f32)}
    return "y" %y)",
                R"(
    %x = input() type=f32[1,1,3]  %w = input() type=f32[1,1,1]
    %a = conv(%x, %w) axes=[()] from "first" "Conv"
    %y = conv(%x, %w, %a) axes=[()] epilogue={add($1:f32, $0:f32)} from "second" "Conv"
    return "y" %y)");
}

TEST(FuseElementwise, DoesNotDelayAProductForLong) {
  ExpectUnchanged(FuseElementwise, R"(
    %x = input() type=f32[1,1,1]
    %early = matmul(%x, %x)
    %a = matmul(%x, %x)  %b = matmul(%a, %x)  %c = matmul(%b, %x)
    %d = matmul(%c, %x)  %e = matmul(%d, %x)
    %y = map(%early) expr={neg($0:f32)}
    return "e" %e, "y" %y)");
}

TEST(FuseElementwise, KeepsAResidualThatTheProductReads) {
  ExpectUnchanged(FuseElementwise, R"(
    %x = input() type=f32[1,2,2]
    %r = map(%x) expr={max($0:f32, 0:f32)}
    %y = matmul(%r, %x, %r) epilogue={add($0:f32, $1:f32)}
    return "y" %y)");
}

TEST(FuseElementwise, LeavesAConvWithOutputPadding) {
  ExpectUnchanged(FuseElementwise, R"(
    %x = input() type=f32[1,1,1]
    %c = conv(%x, %x) axes=[(output=(pad_high=1))]
    %y = map(%c) expr={add($0:f32, 1:f32)}
    return "y" %y)");
}

TEST(FuseElementwise, BoundsInstructionsAndOperands) {
  Builder builder;
  Value x = builder.Input("x", {DType::kF32, {2}});
  for (int i = 0; i < 20; ++i) x = x + builder.Input("term", x.type());
  for (int i = 0; i < 200; ++i) x = -x;
  builder.AddOutput("y", x);
  const Graph graph = *builder.Finish();
  const Graph fused = Transformed(FuseElementwise, graph);
  ExpectSameValues(graph, fused);
  // Three maps of 63 negations, and three that take 7, 7 and 6 terms.
  EXPECT_EQ(fused.ops().size() - fused.inputs().size(), 6);
  for (const Op& op : fused.ops()) {
    if (!op.Is<op::Map>()) continue;
    EXPECT_LE(op.As<op::Map>()->expr.code.size(), 64);
    EXPECT_LE(op.operands.size(), 8);
  }
}

}  // namespace
}  // namespace tilewright
