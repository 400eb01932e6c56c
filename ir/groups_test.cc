#include "ir/groups.h"

#include <algorithm>
#include <random>

#include "backend/host/evaluator.h"
#include "gtest/gtest.h"
#include "ir/compose.h"

namespace tilewright {
namespace {

TEST(GroupsTest, AReshapeKeepsTheGroupsThatItDoesNotCut) {
  EXPECT_EQ(GroupsAfterReshape({64, 8}, {32, 1}, {4, 16, 8}),
            (Dims{2, kWholeAxis, 1}));
  EXPECT_EQ(GroupsAfterReshape({3, 64}, {1, 32}, {192}), Dims{32});
  EXPECT_EQ(GroupsAfterReshape({3, 40}, {1, 32}, {120}), Dims{8});
  EXPECT_EQ(GroupsAfterReshape({40, 3}, {32, kWholeAxis}, {120}), Dims{96});
}

GroupView RandomView(const Dims& shape, std::mt19937& random) {
  const size_t axis = random() % shape.size();
  const Dims zeros(shape.size());
  switch (random() % 6) {
    case 0: {
      Dims order = Range(0, std::ssize(shape));
      std::ranges::shuffle(order, random);
      return op::Permute{Permutation::ComesFrom(order).value()};
    }
    case 1: {
      op::Slice slice = SliceOf(Box{zeros, shape});
      slice.starts[axis] = static_cast<int64_t>(random()) % shape[axis];
      slice.steps[axis] = random() % 4 == 0 ? 2 : 1;
      slice.sizes[axis] =
          (shape[axis] - slice.starts[axis] - 1) / slice.steps[axis] + 1;
      return slice;
    }
    case 2:
      return op::Reverse{{static_cast<int64_t>(axis)}};
    case 3: {
      op::Pad pad{zeros, zeros, zeros, {DType::kI8}};
      pad.low[axis] = 1;
      return pad;
    }
    default:
      break;
  }
  Dims to;
  int64_t left = Product(shape);
  for (int i = 0; i < 2; ++i) {
    int64_t size = 1 + static_cast<int64_t>(random() % 12);
    while (left % size != 0) --size;
    to.push_back(size);
    left /= size;
  }
  to.push_back(left);
  std::ranges::shuffle(to, random);
  return op::Reshape{to};
}

// Each group has a scale of its own, so any element in a wrong group shows.
TEST(GroupsTest, ViewsOfThePartsUnpackToTheViewOfTheWhole) {
  for (int seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const Dims shape = {1 + static_cast<int64_t>(random() % 12), 24, 4};
    PerGroup operand;
    for (size_t i = 0; i < shape.size(); ++i)
      operand.groups.push_back(static_cast<int64_t>(random() % 9));
    const Dims grouped = GroupedShape(shape, operand.groups);
    Builder builder;
    Value codes = Full(builder, Scalar::FromInt(DType::kI8, 1), shape);
    Value scales = builder.Constant(Tensor::FromInts(
        {DType::kF32, grouped}, Range(1, 1 + Product(grouped))));
    Value whole = builder.Add(op::Unpack{{.scales = operand}}, {codes, scales});
    auto apply = [&](GroupView view, Value& x) {
      if (auto* pad = std::get_if<op::Pad>(&view)) pad->value = {x.dtype()};
      x = std::visit([&](const auto& one) { return builder.Add(one, {x}); },
                     view);
    };
    Groups groups(shape, operand);
    for (int i = 0; i < 3; ++i) {
      const GroupView view = RandomView(groups.shape(), random);
      apply(view, whole);
      apply(view, codes);
      groups.Follow(view, [&](const GroupView& own) { apply(own, scales); });
    }
    builder.AddOutput("whole", whole);
    builder.AddOutput(
        "parts",
        builder.Add(op::Unpack{{.scales = groups.operand()}}, {codes, scales}));
    ASSERT_TRUE(builder.ok()) << seed << builder.status();
    const std::vector<Tensor> out =
        Evaluate(builder.Finish().value(), {}).value();
    ASSERT_EQ(out[0].ToDoubles(), out[1].ToDoubles()) << seed;
  }
}

}  // namespace
}  // namespace tilewright
