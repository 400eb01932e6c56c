#include "transforms/fold_batch_norm.h"

#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(FoldBatchNorm, ScalesEachConvsOwnCopyOfASharedWeight) {
  ExpectRewrite(FoldBatchNorm, R"(
    %x = input() type=f32[1,1,3]
    %w = constant() value=f32[2,1,2]{1,2,3,4}
    %k = constant() value=f32[2]{2,-4}
    %column = reshape(%k) shape=[1,2,1]
    %b = broadcast(%column) shape=[1,2,2]
    %0 = conv(%x, %w) axes=[()] from "conv" "Conv"
    %1 = map(%0, %b) expr={sub($0:f32, $1:f32)}
    %2 = map(%1, %b) expr={div($0:f32, $1:f32)}
    %y = map(%b, %2) expr={sub($0:f32, $1:f32)}
    %3 = conv(%x, %w) axes=[()]
    %z = map(%3) expr={mul(3:f32, $0:f32)}
    return "y" %y, "z" %z)",
                R"(
    %x = input() type=f32[1,1,3]
    %w = constant() value=f32[2,1,2]{-0.5,-1,0.75,1} from "conv" "Conv"
    %0 = conv(%x, %w) axes=[()] from "conv" "Conv"
    %k = constant() value=f32[1,2,1]{3,-3}
    %b = broadcast(%k) shape=[1,2,2]
    %y = map(%0, %b) expr={add($0:f32, $1:f32)}
    %v = constant() value=f32[2,1,2]{3,6,9,12}
    %z = conv(%x, %v) axes=[()]
    return "y" %y, "z" %z)");
}

TEST(FoldBatchNorm, SeesThroughTheViewsAroundAMatmul) {
  ExpectRewrite(FoldBatchNorm, R"(
    %x = input() type=f16[1,2,2]
    %stored = constant() value=f16[2,2]{1,2,3,4}
    %t = permute(%stored) from=[1,0]
    %w = reshape(%t) shape=[1,2,2]
    %0 = matmul(%x, %w)
    %1 = reshape(%0) shape=[2,2]
    %k = constant() value=f16[1,2]{1,10}
    %b = broadcast(%k) shape=[2,2]
    %y = map(%1, %b) expr={mul($0:f16, $1:f16)}
    return "y" %y)",
                R"(
    %x = input() type=f16[1,2,2]
    %w = constant() value=f16[1,2,2]{1,30,2,40}
    %0 = matmul(%x, %w)
    %y = reshape(%0) shape=[2,2]
    return "y" %y)");
}

constexpr std::string_view kProduct = R"(
    %x = input() type=f16[1,2,2]
    %w = constant() value=f16[1,2,2]{1,2,3,400}
    %p = matmul(%x, %w)
)";

TEST(FoldBatchNorm, LeavesTheWeightsAloneForBiases) {
  const Graph graph = Parse(absl::StrCat(kProduct, R"(
    %q = map(%p) expr={add($0:f16, 1:f16)}
    %y = map(%q) expr={add($0:f16, 2:f16)}
    return "y" %y)"));
  const Graph folded = Transformed(FoldBatchNorm, graph);
  ExpectSameValues(graph, folded);
  EXPECT_TRUE(
      folded.producer(folded.producer(folded.outputs()[0].value).operands[0])
          .Is<op::Matmul>());
  EXPECT_EQ(folded.op(OpId(1)).As<op::Constant>()->value.identity(),
            graph.op(OpId(1)).As<op::Constant>()->value.identity());
}

TEST(FoldBatchNorm, LeavesWhatIsUnsafe) {
  for (const std::string_view rest : {
           R"(%y = map(%p) expr={mul($0:f16, 200:f16)}  return "y" %y)",
           R"(%y = map(%p) expr={div($0:f16, 0:f16)}  return "y" %y)",
           R"(%y = map(%p) expr={div(2:f16, $0:f16)}  return "y" %y)",
           R"(%y = map(%p) expr={mul($0:f16, 2:f16)}  return "y" %y, "p" %p)",
           R"(%y = map(%p, %x) expr={mul($0:f16, $1:f16)}  return "y" %y)",
           R"(%k = constant() value=f16[1,2,1]{2,3}
              %rows = broadcast(%k) shape=[1,2,2]
              %y = map(%p, %rows) expr={mul($0:f16, $1:f16)}  return "y" %y)",
           R"(%v = constant() value=f16[1,2,1]{1e-4,1e-4}
              %q = matmul(%p, %v)
              %y = map(%q) expr={mul($0:f16, 1e-3:f16)}  return "y" %y)",
       }) {
    ExpectUnchanged(FoldBatchNorm, absl::StrCat(kProduct, rest));
  }
}

}  // namespace
}  // namespace tilewright
