#include "transforms/fold_constants.h"

#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(FoldConstants, ComputesOnTheValuesBeforeTheirBroadcasts) {
  ExpectRewrite(FoldConstants, R"(
    %a = constant() value=f32[2]{1,2}
    %column = reshape(%a) shape=[2,1]
    %wide = broadcast(%column) shape=[2,3000]
    %k = constant() value=f32[1]{10}
    %flat = broadcast(%k) shape=[6000]
    %tens = reshape(%flat) shape=[2,3000]
    %y = map(%wide, %tens) expr={mul($0:f32, $1:f32)}
    return "y" %y)",
                R"(
    %c = constant() value=f32[2,1]{10,20}
    %y = broadcast(%c) shape=[2,3000]
    return "y" %y)");
}

TEST(FoldConstants, StoresNothingThatIsGenerated) {
  ExpectUnchanged(FoldConstants, R"(
    %x = input() type=i64[4]
    %i = iota() size=4
    %c = constant() value=i64[2]{1,2}
    %p = pad(%c) low=[1] high=[1] interior=[0] value=0:i64
    %y = map(%x, %i, %p) expr={add($0:i64, add($1:i64, $2:i64))}
    %long = iota() size=5000
    %z = map(%long) expr={neg($0:i64)}
    return "y" %y, "z" %z)");
}

TEST(FoldConstants, StoresBroadcastWeights) {
  ExpectRewrite(FoldConstants, R"(
    %x = input() type=f32[1,1,2]  %i = input() type=i64[1,1]
    %c = constant() value=f32[1,1]{3}
    %b = broadcast(%c) shape=[2,2]
    %w = reshape(%b) shape=[1,2,2]
    %y = matmul(%x, %w)
    %z = gather(%w, %i)
    return "y" %y, "z" %z)",
                R"(
    %x = input() type=f32[1,1,2]  %i = input() type=i64[1,1]
    %w = constant() value=f32[1,2,2]{3,3,3,3}
    %y = matmul(%x, %w)
    %z = gather(%w, %i)
    return "y" %y, "z" %z)");
}

TEST(FoldConstants, DoesNotCopyAWeightForEachOfABatch) {
  ExpectUnchanged(FoldConstants, R"(
    %x = input() type=f32[3,2,1]
    %c = constant() value=f32[1,1,2]{1,2}
    %w = broadcast(%c) shape=[3,1,2]
    %y = matmul(%w, %x)
    return "y" %y)");
}

TEST(FoldConstants, LeavesViewsAndWideningOfLargeWeights) {
  ExpectUnchanged(FoldConstants, R"(
    %w = constant() value=RAMP(i16[40,50])
    %t = permute(%w) from=[1,0]
    %y = map(%t) expr={cast:f32($0:i16)}
    %z = map(%y) expr={mul($0:f32, 0.5:f32)}
    return "t" %t, "z" %z)");
}

TEST(FoldConstants, FoldsArithmeticThroughWhatItLeaves) {
  ExpectRewrite(FoldConstants, R"(
    %w = constant() value=RAMP(i16[40,50])
    %flat = reshape(%w) shape=[2000]
    %wide = map(%flat) expr={cast:f32($0:i16)}
    %narrow = map(%wide) expr={cast:u16($0:f32)}
    %sum = reduce(%wide) axes=[0]
    return "narrow" %narrow, "sum" %sum)",
                R"(
    %narrow = constant() value=RAMP(u16[2000])
    %sum = constant() value=f32[1]{1999000}
    return "narrow" %narrow, "sum" %sum)");
}

TEST(FoldConstants, LeavesWhatIsTooLargeOrFails) {
  const Graph graph = Parse(R"(
    %one = constant() value=f32[1]{1}
    %many = broadcast(%one) shape=[3000000000]
    %sum = reduce(%many) axes=[0]
    %t = constant() value=f32[1,1,1]{1}
    %i = constant() value=i64[1,1]{5}
    %row = gather(%t, %i)
    %y = map(%row) expr={neg($0:f32)}
    return "sum" %sum, "y" %y)");
  EXPECT_EQ(Transformed(FoldConstants, graph).ops().size(), graph.ops().size());
}

TEST(FoldConstants, InlinesAndFoldsTheBranchThatIsTaken) {
  ExpectRewrite(FoldConstants, R"(
    %no = constant() value=bool[]{0}
    %t = constant() value=f32[1,1,1]{2}
    %y = if(%no, %t) then_body={
      %t = input() type=f32[1,1,1]
      %i = constant() value=i64[1,1]{5}
      %y = gather(%t, %i)
      return "y" %y
    } else_body={
      %t = input() type=f32[1,1,1]
      %y = map(%t) expr={neg($0:f32)} from "inner" "Neg"
      return "y" %y
    }
    return "y" %y)",
                R"(
    %y = constant() value=f32[1,1,1]{-2} from "inner" "Neg"
    return "y" %y)");
}

constexpr std::string_view kBody = R"(body={
      %i = input() type=i64[]  %x = input() type=f32[]
      %go = input() type=bool[]  %step = input() type=f32[]
      %back = map(%step) expr={neg($0:f32)}
      %next = map(%x, %back) expr={add($0:f32, $1:f32)}
      return "go" %go, "x" %next
    }
    return "y" %y)";

std::string LoopOf(int trips) {
  return absl::StrCat(R"(
    %go = input() type=bool[]
    %two = constant() value=f32[]{2}
    %y = loop(%go, %two, %go, %two) trips=)",
                      trips, " ", kBody);
}

TEST(FoldConstants, DropsALoopOfNoTrips) {
  ExpectRewrite(FoldConstants, LoopOf(0), R"(
    %go = input() type=bool[]
    %two = constant() value=f32[]{2}
    return "y" %two)");
}

TEST(FoldConstants, SinksFixedConstantsButNotCarriedOnes) {
  ExpectRewrite(FoldConstants, LoopOf(3), R"(
    %go = input() type=bool[]
    %two = constant() value=f32[]{2}
    %y = loop(%go, %two, %go) trips=3 body={
      %i = input() type=i64[]  %x = input() type=f32[]  %go = input() type=bool[]
      %back = constant() value=f32[]{-2}
      %next = map(%x, %back) expr={add($0:f32, $1:f32)}
      return "go" %go, "x" %next
    }
    return "y" %y)");
}

}  // namespace
}  // namespace tilewright
