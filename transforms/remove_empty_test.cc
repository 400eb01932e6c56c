#include "transforms/remove_empty.h"

#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(RemoveEmpty, ReducesNothingToTheIdentity) {
  ExpectRewrite(RemoveEmpty, R"(
    %x = input() type=f32[1,0]
    %n = map(%x) expr={neg($0:f32)}
    %y = reduce(%n) fn=max axes=[1]
    return "n" %n, "y" %y)",
                R"(
    %x = input() type=f32[1,0]
    %n = constant() value=f32[1,0]{}
    %c = constant() value=f32[]{-inf}
    %y = reshape(%c) shape=[1,1]
    return "n" %n, "y" %y)");
}

TEST(RemoveEmpty, KeepsTheEpilogueOfAnEmptyProduct) {
  ExpectRewrite(RemoveEmpty, R"(
    %a = input() type=f32[1,1,0]
    %b = input() type=f32[1,0,1]
    %c = input() type=f32[1,1,1]
    %y = matmul(%a, %b, %c) epilogue={sub($0:f32, $1:f32)}
    return "y" %y)",
                R"(
    %a = input() type=f32[1,1,0]
    %b = input() type=f32[1,0,1]
    %c = input() type=f32[1,1,1]
    %0 = constant() value=f32[]{0}
    %1 = reshape(%0) shape=[1,1,1]
    %y = map(%1, %c) expr={sub($0:f32, $1:f32)}
    return "y" %y)");
}

TEST(RemoveEmpty, SimplifiesViews) {
  ExpectRewrite(RemoveEmpty, R"(
    %x = input() type=f32[2]
    %a, %e, %b = split(%x) tiling=[2][(origin=[0] sizes=[1]),
        (origin=[1] sizes=[0]), (origin=[1] sizes=[1])]
    %y = concat(%e, %b) tiling=[1][(origin=[0] sizes=[0]), (origin=[0] sizes=[1])]
    %p = pad(%e) low=[1] high=[2] interior=[0] value=7:f32
    return "y" %y, "p" %p)",
                R"(
    %x = input() type=f32[2]
    %a, %b = split(%x) tiling=[2][(origin=[0] sizes=[1]), (origin=[1] sizes=[1])]
    %0 = constant() value=f32[]{7}
    %1 = reshape(%0) shape=[1]
    %p = broadcast(%1) shape=[3]
    return "y" %b, "p" %p)");
}

TEST(RemoveEmpty, DropsAScatterOfNoRows) {
  ExpectRewrite(RemoveEmpty, R"(
    %t = input() type=f32[1,3,2]  %i = input() type=i64[1,0]
    %u = input() type=f32[1,0,2]
    %y = scatter(%t, %i, %u)
    return "y" %y)",
                R"(
    %t = input() type=f32[1,3,2]  %i = input() type=i64[1,0]
    %u = input() type=f32[1,0,2]
    return "y" %t)");
}

TEST(RemoveEmpty, DropsEmptyCarriedValues) {
  ExpectRewrite(RemoveEmpty, R"(
    %go = input() type=bool[]  %e = input() type=f32[0]  %x = input() type=f32[1]
    %e2, %y = loop(%go, %e, %x, %go) trips=2 body={
      %i = input() type=i64[]  %e = input() type=f32[0]  %x = input() type=f32[1]
      %go = input() type=bool[]
      %n = map(%x) expr={add($0:f32, 1:f32)}
      return "go" %go, "e" %e, "x" %n
    }
    return "e" %e2, "y" %y)",
                R"(
    %go = input() type=bool[]  %e = input() type=f32[0]  %x = input() type=f32[1]
    %y = loop(%go, %x, %go) trips=2 body={
      %i = input() type=i64[]  %x = input() type=f32[1]  %go = input() type=bool[]
      %n = map(%x) expr={add($0:f32, 1:f32)}
      return "go" %go, "x" %n
    }
    %e2 = constant() value=f32[0]{}
    return "e" %e2, "y" %y)");
}

TEST(RemoveEmpty, LeavesOpsOfDataDependentSize) {
  ExpectUnchanged(RemoveEmpty, R"(
    %x = input() type=f32[0]  %keep = input() type=bool[0]
    %y = compress(%x, %keep)
    return "y" %y)");
}

}  // namespace
}  // namespace tilewright
