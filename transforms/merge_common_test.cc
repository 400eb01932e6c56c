#include "transforms/merge_common.h"

#include "ir/builder.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(MergeCommon, MergesEqualOpsOfDifferentNodes) {
  ExpectRewrite(MergeCommon, R"(
    %x = input() type=f32[2]
    %c = constant() value=f32[2]{1,2}
    %d = constant() value=f32[2]{1,2}
    %p = map(%x, %c) expr={sub($0:f32, $1:f32)} from "p" "Sub"
    %q = map(%x, %d) expr={sub($0:f32, $1:f32)} from "q" "Sub"
    %r = map(%d, %x) expr={sub($0:f32, $1:f32)}
    return "p" %p, "q" %q, "r" %r)",
                R"(
    %x = input() type=f32[2]
    %c = constant() value=f32[2]{1,2}
    %p = map(%x, %c) expr={sub($0:f32, $1:f32)} from "p" "Sub"
    %r = map(%c, %x) expr={sub($0:f32, $1:f32)}
    return "p" %p, "q" %p, "r" %r)");
}

TEST(MergeCommon, KeepsInputsAndSignedZerosApart) {
  ExpectUnchanged(MergeCommon, R"(
    %a = input() type=f32[]  %b = input() type=f32[]
    %c = constant() value=f32[]{0}  %d = constant() value=f32[]{-0}
    return "a" %a, "b" %b, "c" %c, "d" %d)");
}

TEST(MergeCommon, MergesLargeConstantsOnlyWhereTheyShareStorage) {
  const Tensor tied(TensorType{DType::kF32, {2000}});
  Builder builder;
  builder.AddOutput("a", builder.Constant(tied));
  builder.AddOutput("b", builder.Constant(tied));
  builder.AddOutput("equal", builder.Constant(Tensor(tied.type())));
  const Graph graph = Transformed(MergeCommon, *builder.Finish());
  EXPECT_EQ(graph.outputs()[0].value, graph.outputs()[1].value);
  EXPECT_NE(graph.outputs()[0].value, graph.outputs()[2].value);
}

}  // namespace
}  // namespace tilewright
