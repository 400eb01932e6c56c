#include "transforms/quantisation/find_packed.h"

#include "transforms/quantisation/fuse_unpacking.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

absl::StatusOr<Graph> FindAndFuse(const Graph& graph) {
  return FuseUnpacking(Transformed(FindPacked, graph));
}

TEST(FindPacked, AMatmulTakesTheCodesAndOneScaleForEachGroup) {
  ExpectRewrite(FindAndFuse, R"(
    %x = input() name="x" type=f32[1,2,8]
    %w = input() name="w" type=i4[1,8,3]
    %s = input() name="s" type=f32[2,1,3]
    %runs = broadcast(%s) shape=[2,4,3]
    %each = reshape(%runs) shape=[1,8,3]
    %wide = map(%w) expr={cast:f32($0:i4)}
    %values = map(%wide, %each) expr={mul($0:f32, $1:f32)}
    %y = matmul(%x, %values)
    return "y" %y)",
                R"(
    %x = input() name="x" type=f32[1,2,8]
    %w = input() name="w" type=i4[1,8,3]
    %s = input() name="s" type=f32[2,1,3]
    %scales = reshape(%s) shape=[1,2,3]
    %y = matmul(%x, %w, %scales) unpack=(weights=(from=i4 scales=(groups=[0,4,1])))
    return "y" %y)");
}

TEST(FindPacked, AMaskTimesDataIsNoPackedTensor) {
  ExpectUnchanged(FindAndFuse, R"(
    %x = input() name="x" type=f32[1,2,8]
    %mask = input() name="mask" type=u8[1,8,3]
    %data = input() name="data" type=f32[1,8,3]
    %wide = map(%mask) expr={cast:f32($0:u8)}
    %values = map(%wide, %data) expr={mul($0:f32, $1:f32)}
    %y = matmul(%x, %values)
    return "y" %y)");
}

TEST(FindPacked, ASubtractionThatWrapsIsNoZeroPoint) {
  constexpr std::string_view kGraph = R"(
    %x = input() name="x" type=f32[1,2,8]
    %w = input() name="w" type=u8[1,8,3]
    %z = input() name="z" type=u8[1,1,1]
    %zeros = broadcast(%z) shape=[1,8,3]
    %centred = map(%w, %zeros) expr={sub($0:u8, $1:u8)}
    %values = map(%centred) expr={cast:f32($0:u8)}
    %y = matmul(%x, %values)
    return "y" %y)";
  ExpectSameValues(Parse(kGraph), Transformed(FindAndFuse, Parse(kGraph)));
}

}  // namespace
}  // namespace tilewright
