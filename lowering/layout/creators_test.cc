#include "lowering/layout/creators.h"

#include "ir/parser.h"
#include "lowering/layout/partition.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// A reduce wishes for its axis in two parts, at low priority, and a scan for
// its axis in four, at high priority. Gives the input's block, or [] for no
// creator.
Dims BlockOfInput(std::string_view ops) {
  const Graph graph =
      ParseGraph(absl::StrCat("%x = input() type=f32[8,12]\n", ops, "\nreturn"))
          .value();
  auto wish_of = [](const Graph& owner, const Op& op,
                    int operand) -> std::optional<Wish> {
    if (!op.Is<op::Scan>() && !op.Is<op::Reduce>()) return std::nullopt;
    const bool is_scan = op.Is<op::Scan>();
    Layout layout = Layout::Whole(owner.type(op.operands[operand]).shape);
    Parts& parts = layout.axes[is_scan ? op.As<op::Scan>()->axis
                                       : op.As<op::Reduce>()->axes[0]];
    parts = Cut(parts[0], is_scan ? 4 : 2, 1, 1);
    return Wish{is_scan ? Wish::Priority::kWeights : Wish::Priority::kInput,
                layout};
  };
  return FindCreator(graph, graph.inputs()[0], wish_of)
      .value_or(Layout())
      .LargestBlock();
}

TEST(CreatorsTest, AWishUnwindsThroughViews) {
  EXPECT_EQ(BlockOfInput(R"(%t = permute(%x) from=[1,0]
                            %r = reshape(%t) shape=[4,3,8]
                            %y = scan(%r) axis=0)"),
            (Dims{8, 3}));
}

TEST(CreatorsTest, AWishUnwindsIntoAConcatsWindow) {
  EXPECT_EQ(BlockOfInput(R"(%z = input() type=f32[8,12]
    %c = concat(%z, %x) tiling=[16,12][(origin=[0,0] sizes=[8,12]), (origin=[8,0] sizes=[8,12])]
    %y = scan(%c) axis=0)"),
            (Dims{4, 12}));
}

TEST(CreatorsTest, TheSearchEntersBodies) {
  EXPECT_EQ(BlockOfInput(R"(%go = input() type=bool[]
    loop(%go, %x) body={
      %i = input() type=i64[]
      %w = input() type=f32[8,12]
      %y = scan(%w) axis=1
      %no = constant() value=bool[]{0}
      return "" %no
    })"),
            (Dims{8, 3}));
}

TEST(CreatorsTest, RanksByPriorityThenCoverageThenPosition) {
  const std::string half =
      "%h = slice(%x) starts=[0,0] sizes=[4,12] steps=[1,1]\n";
  EXPECT_EQ(
      BlockOfInput(half + "%a = reduce(%x) axes=[0] %b = scan(%h) axis=1"),
      (Dims{8, 3}));
  EXPECT_EQ(
      BlockOfInput(half + "%a = reduce(%h) axes=[1] %b = reduce(%x) axes=[0]"),
      (Dims{4, 12}));
  EXPECT_EQ(BlockOfInput("%a = reduce(%x) axes=[1] %b = reduce(%x) axes=[0]"),
            (Dims{8, 6}));
}

TEST(CreatorsTest, TheSearchGoesThroughArithmeticOnOneTensor) {
  EXPECT_EQ(BlockOfInput("%n = map(%x) expr={neg($0:f32)} %y = scan(%n)"),
            (Dims{2, 12}));
  EXPECT_EQ(BlockOfInput("%r = reverse(%x) axes=[0] %n = map(%x, %r) "
                         "expr={add($0:f32, $1:f32)} "
                         "%y = scan(%n)"),
            Dims());
}

}  // namespace
}  // namespace tilewright
