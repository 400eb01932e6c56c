#include "transforms/fuse_reductions.h"

#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(FuseReductions, TakesInTheMapsOnBothSides) {
  ExpectRewrite(FuseReductions, R"(
    %x = input() name="x" type=f32[4,8]
    %y = input() name="y" type=f32[4,8]
    %terms = map(%x, %y) expr={mul($0:f32, $1:f32)}
    %sum = reduce(%terms) axes=[1]
    %mean = map(%sum) expr={div($0:f32, 8:f32)}
    return "mean" %mean)",
                R"(
    %x = input() name="x" type=f32[4,8]
    %y = input() name="y" type=f32[4,8]
    %mean = reduce(%x, %y) axes=[1] prologue={mul($0:f32, $1:f32)} epilogue={div($0:f32, 8:f32)}
    return "mean" %mean)");
}

TEST(FuseReductions, LeavesWhatOthersReadToo) {
  constexpr std::string_view kGraph = R"(
    %x = input() name="x" type=f32[4,8]
    %terms = map(%x) expr={neg($0:f32)}
    %sum = reduce(%terms) axes=[1]
    %mean = map(%sum) expr={div($0:f32, 8:f32)}
    return "terms" %terms, "sum" %sum, "mean" %mean)";
  ExpectRewrite(FuseReductions, kGraph, kGraph);
}

}  // namespace
}  // namespace tilewright
