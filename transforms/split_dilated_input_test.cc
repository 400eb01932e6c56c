#include "transforms/split_dilated_input.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

// The weights of each conv that is left.
std::vector<Dims> SplitWeights(const Graph& graph) {
  const Graph split = Transformed(SplitDilatedInput, graph);
  ExpectSameValues(graph, split);
  std::vector<Dims> weights;
  for (const Op& op : split.ops()) {
    const auto* conv = op.As<op::Conv>();
    if (conv == nullptr) continue;
    weights.push_back(split.type(op.operands[1]).shape);
    for (const ConvAxis& axis : conv->axes) EXPECT_EQ(axis.input.dilation, 1);
  }
  return weights;
}

Graph Transposed(int kernel, int stride, int pad) {
  const std::string axis =
      absl::StrCat("(input=(dilation=", stride, " pad_low=", pad,
                   " pad_high=", pad, ") kernel=(flip=true))");
  return Parse(
      absl::StrCat("%x = input() type=f32[1,2,4,4] %w = input() type=f32[3,2,",
                   kernel, ",", kernel, "] %y = conv(%x, %w) axes=[", axis, ",",
                   axis, R"(] return "y" %y)"));
}

TEST(SplitDilatedInput, UsesEachTapOnce) {
  EXPECT_THAT(SplitWeights(Transposed(3, 2, 1)),
              testing::ElementsAre(Dims{3, 2, 1, 1}, Dims{3, 2, 1, 2},
                                   Dims{3, 2, 2, 1}, Dims{3, 2, 2, 2}));
}

TEST(SplitDilatedInput, SharesAConvAmongPhasesThatReadAlike) {
  EXPECT_THAT(SplitWeights(Transposed(4, 4, 3)),
              testing::ElementsAre(Dims{48, 2, 1, 1}));
}

TEST(SplitDilatedInput, ComputesNothingForPhasesOfZeros) {
  EXPECT_THAT(SplitWeights(Transposed(1, 2, 0)),
              testing::ElementsAre(Dims{3, 2, 1, 1}));
}

TEST(SplitDilatedInput, AppliesTheEpilogueToPaddingToo) {
  EXPECT_THAT(SplitWeights(Parse(R"(
    %x = input() type=f32[1,1,3]  %w = input() type=f32[1,1,2]
    %b = input() type=f32[1,1,5]
    %y = conv(%x, %w, %b) axes=[(input=(dilation=2) output=(pad_low=1))]
        epilogue={add($0:f32, $1:f32)}
    return "y" %y)")),
              testing::SizeIs(2));
}

TEST(SplitDilatedInput, LeavesOtherConvs) {
  ExpectUnchanged(SplitDilatedInput, R"(
    %x = input() type=f32[1,1,4]  %w = input() type=f32[1,1,2]
    %plain = conv(%x, %w) axes=[(kernel=(dilation=2) output=(stride=2))]
    %sparse = conv(%x, %w) axes=[(input=(dilation=100))]
    return "plain" %plain, "sparse" %sparse)");
}

TEST(SplitDilatedInput, KeepsTheValuesOfSeededConvs) {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_LE(SplitWeights(SeededConv(DType::kF32, seed)).size(), 16);
  }
}

}  // namespace
}  // namespace tilewright
