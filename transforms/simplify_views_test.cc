#include "transforms/simplify_views.h"

#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(SimplifyViews, RemovesViewsThatChangeNothing) {
  ExpectRewrite(SimplifyViews, R"(
    %x = input() type=f32[2,1,3]
    %0 = permute(%x) from=[1,0,2]
    %1 = reshape(%0) shape=[2,1,3]
    %2 = slice(%1) starts=[0,0,0] sizes=[2,1,3] steps=[1,5,1]
    %3 = reverse(%2) axes=[1]
    %4 = broadcast(%3) shape=[2,1,3]
    %5 = pad(%4) low=[0,0,0] high=[0,0,0] interior=[0,2,0]
    return "y" %5)",
                R"(%x = input() type=f32[2,1,3]  return "y" %x)");
}

TEST(SimplifyViews, MergesViewsOfOneKind) {
  ExpectRewrite(SimplifyViews, R"(
    %x = input() type=f32[2,3,4]  %v = input() type=f32[20]
    %0 = permute(%x) from=[1,2,0]
    %p = permute(%0) from=[1,0,2]
    %1 = reverse(%x) axes=[0,1]
    %r = reverse(%1) axes=[1,2]
    %2 = slice(%v) starts=[1] sizes=[9] steps=[2]
    %s = slice(%2) starts=[2] sizes=[3] steps=[3]
    %3 = pad(%v) low=[1] high=[2] interior=[1]
    %d = pad(%3) low=[1] high=[0] interior=[2]
    return "p" %p, "r" %r, "s" %s, "d" %d)",
                R"(
    %x = input() type=f32[2,3,4]  %v = input() type=f32[20]
    %p = permute(%x) from=[2,1,0]
    %r = reverse(%x) axes=[0,2]
    %s = slice(%v) starts=[5] sizes=[3] steps=[6]
    %d = pad(%v) low=[4] high=[6] interior=[5]
    return "p" %p, "r" %r, "s" %s, "d" %d)");
}

TEST(SimplifyViews, IntersectsASliceWithEachPartOfAConcat) {
  ExpectRewrite(SimplifyViews, R"(
    %a = input() type=f32[4]  %b = input() type=f32[1]  %c = input() type=f32[4]
    %all = concat(%a, %b, %c) tiling=[9][(origin=[0] sizes=[4]),
        (origin=[4] sizes=[1]), (origin=[5] sizes=[4])]
    %y = slice(%all) starts=[1] sizes=[4] steps=[2]
    %p, %q = split(%all) tiling=[9][(origin=[0] sizes=[4]), (origin=[4] sizes=[5])]
    return "y" %y, "p" %p)",
                R"(
    %a = input() type=f32[4]  %b = input() type=f32[1]  %c = input() type=f32[4]
    %0 = slice(%a) starts=[1] sizes=[2] steps=[2]
    %1 = slice(%c) starts=[0] sizes=[2] steps=[2]
    %y = concat(%0, %1) tiling=[4][(origin=[0] sizes=[2]), (origin=[2] sizes=[2])]
    return "y" %y, "p" %a)");
}

TEST(SimplifyViews, UndoesASplitOnlyInOrder) {
  const std::string halves =
      "tiling=[2][(origin=[0] sizes=[1]), (origin=[1] sizes=[1])]\n";
  const std::string start = "%x = input() type=f32[2]  %a, %b = split(%x) " +
                            halves + "%swapped = concat(%b, %a) " + halves;
  ExpectRewrite(SimplifyViews,
                start + "%y = concat(%a, %b) " + halves +
                    R"(return "y" %y, "z" %swapped)",
                start + R"(return "y" %x, "z" %swapped)");
}

TEST(SimplifyViews, FlattensConcats) {
  ExpectRewrite(SimplifyViews, R"(
    %a = input() type=f32[1,2]  %b = input() type=f32[1,1]  %c = input() type=f32[1,1]
    %row = concat(%b, %c) tiling=[1,2][(origin=[0,0] sizes=[1,1]), (origin=[0,1] sizes=[1,1])]
    %y = concat(%a, %row) tiling=[2,2][(origin=[0,0] sizes=[1,2]), (origin=[1,0] sizes=[1,2])]
    return "y" %y)",
                R"(
    %a = input() type=f32[1,2]  %b = input() type=f32[1,1]  %c = input() type=f32[1,1]
    %y = concat(%a, %b, %c) tiling=[2,2][(origin=[0,0] sizes=[1,2]),
        (origin=[1,0] sizes=[1,1]), (origin=[1,1] sizes=[1,1])]
    return "y" %y)");
}

TEST(SimplifyViews, CancelsPermutesAroundAConcat) {
  ExpectRewrite(SimplifyViews, R"(
    %x = input() type=f32[2,3,4]
    %last = permute(%x) from=[1,2,0]
    %both = concat(%last, %last) tiling=[3,4,4][(origin=[0,0,0] sizes=[3,4,2]),
        (origin=[0,0,2] sizes=[3,4,2])]
    %y = permute(%both) from=[2,0,1]
    return "y" %y)",
                R"(
    %x = input() type=f32[2,3,4]
    %y = concat(%x, %x) tiling=[4,3,4][(origin=[0,0,0] sizes=[2,3,4]),
        (origin=[2,0,0] sizes=[2,3,4])]
    return "y" %y)");
}

TEST(SimplifyViews, MovesBroadcastsOutward) {
  ExpectRewrite(SimplifyViews, R"(
    %x = input() type=f32[3,1]
    %0 = broadcast(%x) shape=[3,8]
    %1 = map(%0) expr={neg($0:f32)}
    %2 = reshape(%1) shape=[3,2,4]
    %3 = permute(%2) from=[1,2,0]
    %y = slice(%3) starts=[1,0,1] sizes=[1,4,2] steps=[1,1,1]
    %mixed = reshape(%0) shape=[24]
    return "y" %y, "mixed" %mixed)",
                R"(
    %x = input() type=f32[3,1]
    %1 = map(%x) expr={neg($0:f32)}
    %2 = reshape(%1) shape=[1,1,3]
    %3 = slice(%2) starts=[0,0,1] sizes=[1,1,2] steps=[1,1,1]
    %y = broadcast(%3) shape=[1,4,2]
    %0 = broadcast(%x) shape=[3,8]
    %mixed = reshape(%0) shape=[24]
    return "y" %y, "mixed" %mixed)");
}

TEST(SimplifyViews, GivesZeroPaddingToAConv) {
  ExpectRewrite(SimplifyViews, R"(
    %x = input() type=f32[1,1,4]  %w = input() type=f32[1,2,3]
    %p = pad(%x) low=[0,1,1] high=[0,0,2] interior=[0,0,1]
    %y = conv(%p, %w) axes=[(input=(dilation=2 pad_low=1 flip=true))]
    return "y" %y)",
                R"(
    %x = input() type=f32[1,1,4]  %w = input() type=f32[1,2,3]
    %p = pad(%x) low=[0,1,0] high=[0,0,0] interior=[0,0,0]
    %y = conv(%p, %w) axes=[(input=(dilation=4 pad_low=3 pad_high=4 flip=true))]
    return "y" %y)");
}

TEST(SimplifyViews, KeepsOtherPaddingOutOfAConv) {
  ExpectUnchanged(SimplifyViews, R"(
    %x = input() type=f32[1,1,4]  %w = input() type=f32[1,1,3]
    %zeros = pad(%x) low=[0,0,2] high=[0,0,0] interior=[0,0,0]
    %y = conv(%zeros, %w) axes=[(input=(truncate_low=1))]
    %ones = pad(%zeros) low=[0,0,1] high=[0,0,0] interior=[0,0,0] value=1:f32
    %z = conv(%ones, %w) axes=[()]
    return "y" %y, "z" %z)");
}

}  // namespace
}  // namespace tilewright
