#include "transforms/spread_point_input.h"

#include "transforms/testing.h"

namespace tilewright {
namespace {

// The weights of the conv that is left.
Dims SpreadWeights(const Graph& graph) {
  const Graph spread = Transformed(SpreadPointInput, graph);
  ExpectSameValues(graph, spread);
  const auto conv = std::ranges::find_if(spread.ops(), &Op::Is<op::Conv>);
  return spread.type(conv->operands[1]).shape;
}

TEST(SpreadPointInput, MakesChannelsOfTheTaps) {
  EXPECT_EQ(SpreadWeights(Parse(R"(
    %x = input() type=f32[2,6,1,1]  %w = input() type=f32[4,3,4,5]
    %y = conv(%x, %w) groups=2 axes=[(input=(pad_low=3 pad_high=3) kernel=(flip=true)),
                                     (input=(pad_low=4 pad_high=4))]
    return "y" %y)")),
            (Dims{80, 3, 1, 1}));
}

TEST(SpreadPointInput, LeavesWiderInputs) {
  ExpectUnchanged(SpreadPointInput, R"(
    %x = input() type=f32[1,1,2]  %w = input() type=f32[1,1,3]
    %y = conv(%x, %w) axes=[(input=(pad_low=2 pad_high=2))]
    return "y" %y)");
}

TEST(SpreadPointInput, KeepsTheValuesOfSeededConvs) {
  int changed = 0;
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = SeededConv(DType::kF32, seed);
    changed +=
        SpreadWeights(graph) != graph.type(graph.inputs()[1]).shape ? 1 : 0;
  }
  EXPECT_GT(changed, 10);
}

}  // namespace
}  // namespace tilewright
