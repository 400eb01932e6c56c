#include "transforms/spread_point_input.h"

#include <random>

#include "ir/builder.h"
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
  std::mt19937 random(1);
  auto below = [&](int64_t end) {
    return static_cast<int64_t>(random() % end);
  };
  int changed = 0;
  for (int round = 0; round < 400; ++round) {
    const ConvAxis axis{
        {1, 1, 1 + below(2), below(6), below(6), below(2) == 1},
        {below(2), below(2), 1 + below(2), below(2), below(2), below(2) == 1},
        {below(2), below(2), 1 + below(2), below(2), below(2)}};
    if (axis.OutputSize(3, 4).value_or(0) == 0) continue;
    Builder builder;
    builder.AddOutput(
        "y", builder.Add(op::Conv{2, {axis, {}}},
                         {builder.Input("x", {DType::kF32, {2, 4, 3, 5}}),
                          builder.Input("w", {DType::kF32, {6, 2, 4, 2}})}));
    changed += SpreadWeights(builder.Finish().value())[0] > 6 ? 1 : 0;
  }
  EXPECT_GT(changed, 50);
}

}  // namespace
}  // namespace tilewright
