#include "ir/parameter.h"

#include <algorithm>

#include "support/testing.h"

namespace tilewright {
namespace {

using Kind = Parameter::Recipe::Kind;

class ParameterTest : public testing::Test {
 protected:
  // Element i is i % 100.
  Parameter Stored(int64_t size) {
    auto read = [this](int64_t first, int64_t count) {
      elements_read_ += count;
      largest_read_ = std::max(largest_read_, count);
      Tensor part(TensorType{DType::kU8, {count}});
      for (int64_t i = 0; i < count; ++i)
        part.mutable_data()[i] = static_cast<std::byte>((first + i) % 100);
      return part;
    };
    return Parameter::Stored("w", {DType::kU8, {size}}, read);
  }

  static Parameter Sum(const Parameter& a, const Parameter& b) {
    auto add = [](absl::Span<const Tensor> in) {
      std::vector<int64_t> sums = in[0].ToInts();
      std::ranges::transform(sums, in[1].ToInts(), sums.begin(), std::plus());
      return Tensor::FromInts(in[0].type(), sums);
    };
    return Parameter::Derived(a.type(), {"add", {a, b}, add});
  }

  int64_t elements_read_ = 0;
  int64_t largest_read_ = 0;
};

TEST_F(ParameterTest, ARecipeRunsOnlyWhenItIsRead) {
  const Parameter w = Stored(2000);
  const Parameter twice = Sum(w, w).Reshaped({2, 1000});
  EXPECT_EQ(elements_read_, 0);
  EXPECT_EQ(twice.name(), "w");
  const Tensor value = twice.Read().value();
  EXPECT_EQ(value.shape(), (Dims{2, 1000}));
  EXPECT_EQ(value.Get(1007).ToInt(), 14);
}

TEST_F(ParameterTest, ASmallResultIsHeld) {
  EXPECT_TRUE(Sum(Stored(8), Stored(8)).is_held());
}

TEST_F(ParameterTest, SharedOperandsDoNotMultiplyTheWork) {
  Parameter x = Stored(2000);
  for (int i = 0; i < 100; ++i) x = Sum(x, x);
  EXPECT_EQ(x.Read().value().Get(1).ToInt(), 0);
  EXPECT_LE(elements_read_, 64 * 2000);
}

TEST_F(ParameterTest, AnElementwiseRecipeIsShownInParts) {
  constexpr int64_t kSize = 10'000'000;
  const Parameter w = Stored(kSize);
  const Parameter same = Parameter::Derived(
      w.type(),
      {"copy", {w}, [](auto in) { return in[0]; }, Kind::kElementwise});
  int64_t shown = 0;
  ASSERT_OK(same.ForEachPart([&](const Tensor& part) {
    EXPECT_EQ(part.Get(0).ToInt(), shown % 100);
    shown += part.elements();
  }));
  EXPECT_EQ(shown, kSize);
  EXPECT_LT(largest_read_, kSize / 2);
}

TEST_F(ParameterTest, WhatComesFromAMissingOneIsMissing) {
  const auto lost = Parameter::Missing("b", {DType::kU8, {8}}, Invalid("gone"));
  EXPECT_ERROR(Sum(Stored(8), lost).Read(), "gone");
  // An index or a size has no ordinary value, but a weight has.
  EXPECT_ERROR(lost.Peek(), "gone");
  EXPECT_OK(
      Parameter::Missing("w", {DType::kF16, {8}}, Invalid("gone")).Peek());
}

TEST_F(ParameterTest, EqualityReadsNothing) {
  const Parameter w = Stored(2000);
  EXPECT_TRUE(w == Parameter(w));
  EXPECT_FALSE(w == Stored(2000));
  EXPECT_EQ(w.identity(), w.Reshaped({2, 1000}).identity());
  EXPECT_EQ(elements_read_, 0);
}

}  // namespace
}  // namespace tilewright
