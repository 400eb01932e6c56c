// Every build that this processor can run agrees with plain loops.

#include "simulator/kernels/dispatch.h"

#include <cmath>
#include <numeric>
#include <random>

#include "ir/minifloat.h"
#include "support/testing.h"

namespace tilewright {
namespace {

class KernelsTest : public testing::TestWithParam<const Kernels*> {
 protected:
  // Small whole numbers, so that sums are exact in any order.
  std::vector<float> Values(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random_() % 9) - 4;
    return values;
  }

  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(Builds, KernelsTest,
                         testing::ValuesIn(UsableKernels()),
                         [](const auto& info) { return info.param->name; });

TEST_P(KernelsTest, ProductsOfEverySmallShape) {
  constexpr int64_t kIn = 5;
  const std::vector<int64_t> taps = {0, 7, 30};
  std::vector<int64_t> row_offsets;
  for (int64_t rows = 1; rows <= 18; ++rows) {
    row_offsets.push_back(rows * 11 % 40);
    for (int64_t out = 1; out <= 70; ++out) {
      const std::vector<float> x = Values(200);
      const std::vector<float> w = Values(3 * kIn * out);
      // Each row has a spare element, which must not change.
      std::vector<float> matrix = Values(rows * (out + 1));
      std::vector<float> depthwise = matrix;
      std::vector<float> expected_matrix = matrix;
      std::vector<float> expected_depthwise = matrix;
      for (int64_t i = 0; i < rows * out * 3; ++i) {
        const int64_t row = i / 3 / out;
        const int64_t j = i / 3 % out;
        const float* at = &x[row_offsets[row] + taps[i % 3]];
        const float* weights = &w[i % 3 * kIn * out];
        expected_depthwise[row * (out + 1) + j] += at[j] * weights[j];
        for (int64_t k = 0; k < kIn; ++k)
          expected_matrix[row * (out + 1) + j] += at[k] * weights[k * out + j];
      }
      ProductArgs<float> args{
          x.data(), row_offsets.data(), rows,      taps.data(),
          3,        w.data(),           kIn * out, kIn,
          out,      matrix.data(),      out + 1};
      GetParam()->matrix(args);
      args.y = depthwise.data();
      GetParam()->depthwise(args);
      std::vector<float> fresh(matrix.size());
      args.y = fresh.data();
      GetParam()->matrix(args);
      const std::vector<float> from_zero = fresh;
      args.adds = false;
      GetParam()->matrix(args);
      ASSERT_EQ(fresh, from_zero);
      ASSERT_EQ(matrix, expected_matrix) << rows << " by " << out;
      ASSERT_EQ(depthwise, expected_depthwise) << rows << " by " << out;
    }
  }
}

TEST_P(KernelsTest, SumsInHalvesRoundAfterEachBlockOfATap) {
  constexpr int64_t kIn = 7;
  constexpr int64_t kBlock = 3;
  constexpr int64_t kOut = 2 * kHalvesColumns;
  const std::vector<int64_t> taps = {0, 9};
  std::vector<int64_t> offsets;
  for (int64_t rows = 1; rows <= 15; ++rows) {
    offsets.push_back(rows);
    std::vector<float> x = Values(40);
    for (float& value : x) value *= 333;  // So that sums outgrow 11 bits.
    const std::vector<float> w = Values(2 * kIn * kOut);
    std::vector<float> y = Values(rows * kOut);
    std::vector<float> expected = y;
    for (int64_t i = 0; i < rows * kOut; ++i) {
      for (int64_t term = 0; term < 2 * kIn; ++term) {
        const int64_t k = term % kIn;
        expected[i] += x[offsets[i / kOut] + taps[term / kIn] + k] *
                       w[term * kOut + i % kOut];
        if ((k + 1) % kBlock == 0 || k + 1 == kIn)
          expected[i] = static_cast<float>(DecodeMinifloat(
              DType::kF16, EncodeMinifloat(DType::kF16, expected[i])));
      }
    }
    GetParam()->matrix_in_halves(
        {x.data(), offsets.data(), rows, taps.data(), 2, w.data(), kIn * kOut,
         kIn, kOut, y.data(), kOut},
        kBlock);
    ASSERT_EQ(y, expected) << rows << " rows";
  }
}

TEST_P(KernelsTest, FunctionsAreWithinEightRoundingsWhereverTheElementStands) {
  const Kernels& k = *GetParam();
  using Exact = double (*)(double);
  const std::vector<std::pair<Kernels::Elementwise, Exact>> functions = {
      {k.add, [](double x) { return x + x; }},
      {k.mul, [](double x) { return x * x; }},
      {k.sqrt, [](double x) { return std::sqrt(x); }},
      {k.exp, [](double x) { return std::exp(x); }},
      {k.log, [](double x) { return std::log(x); }},
      {k.sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {k.tanh, [](double x) { return std::tanh(x); }},
      {k.erf, [](double x) { return std::erf(x); }}};
  std::vector<float> x(1001);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = (static_cast<float>(i) - 500.5F) / 50;
  for (const auto& [kernel, exact] : functions) {
    std::vector<float> y(x.size());
    kernel(x.data(), x.data(), y.data(), std::ssize(x));
    for (size_t i = 0; i < x.size(); ++i) {
      const double expected = exact(x[i]);
      ASSERT_EQ(std::isnan(y[i]), std::isnan(expected));
      if (std::isnan(expected)) continue;
      ASSERT_NEAR(y[i], expected, 8 * 0x1p-24 * std::fabs(expected)) << x[i];
      float alone = 0;
      kernel(&x[i], &x[i], &alone, 1);
      ASSERT_EQ(alone, y[i]);
    }
  }
}

TEST_P(KernelsTest, RoundingToHalfIsAConversionThereAndBack) {
  std::normal_distribution<float> normal;
  for (int64_t count = 1; count < 40; ++count) {
    // The last must stay as it is.
    std::vector<float> values(count + 1);
    for (float& value : values)
      value =
          std::ldexp(normal(random_), static_cast<int>(random_() % 48) - 28);
    std::vector<uint16_t> codes(count);
    std::vector<float> expected = values;
    GetParam()->to_half(values.data(), codes.data(), count);
    GetParam()->from_half(codes.data(), expected.data(), count);
    GetParam()->round_to_half(values.data(), count);
    ASSERT_EQ(values, expected);
  }
}

TEST_P(KernelsTest, RowsAddUpInTheirOrder) {
  std::normal_distribution<float> normal;
  for (int64_t length = 1; length < 40; ++length) {
    std::vector<float> rows(5 * length);
    for (float& value : rows) value = normal(random_);
    std::vector<float> sums = Values(length + 1);
    std::vector<float> expected = sums;
    for (size_t i = 0; i < rows.size(); ++i) expected[i % length] += rows[i];
    GetParam()->add_rows(rows.data(), 5, length, sums.data());
    ASSERT_EQ(sums, expected);
  }
}

TEST(WideKernelsTest, Avx2AndAvx512RoundProductsAlike) {
  if (UsableKernels().size() < 3) GTEST_SKIP() << "it needs AVX-512";
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(2000);
  for (float& value : values) value = normal(random);
  const std::vector<int64_t> offsets = {0, 3, 9, 20, 21, 40, 41, 60, 77};
  for (int64_t out = 1; out <= 50; ++out) {
    auto product = [&](const Kernels& kernels) {
      std::vector<float> y(9 * out, 1);
      kernels.matrix({values.data(), offsets.data(), 9, offsets.data(), 3,
                      values.data(), 7 * out, 7, out, y.data(), out});
      return y;
    };
    ASSERT_EQ(product(kAvx2Kernels), product(kAvx512Kernels)) << out;
  }
}

TEST_P(KernelsTest, SelectingTheLessGivesTheMinimum) {
  const std::vector<float> a = Values(67);
  const std::vector<float> b = Values(67);
  std::vector<int64_t> truths(a.size());
  std::vector<float> y(a.size());
  GetParam()->less(a.data(), b.data(), truths.data(), std::ssize(a));
  GetParam()->select(truths.data(), a.data(), b.data(), y.data(),
                     std::ssize(a));
  for (size_t i = 0; i < a.size(); ++i) ASSERT_EQ(y[i], std::min(a[i], b[i]));
}

TEST_P(KernelsTest, HalvesConvertExactlyOnEveryCodeAndTie) {
  constexpr int kCodes = 0x7c00;  // The finite ones, from zero.
  std::vector<uint16_t> codes(kCodes);
  std::iota(codes.begin(), codes.end(), 0);
  std::vector<float> values(kCodes);
  GetParam()->from_half(codes.data(), values.data(), kCodes);
  for (int code = 0; code < kCodes; ++code) {
    ASSERT_EQ(values[code], DecodeMinifloat(DType::kF16, code));
    values[code] =
        (values[code] + (code + 1 < kCodes ? values[code + 1] : 65536)) / 2;
  }
  GetParam()->to_half(values.data(), codes.data(), kCodes);
  for (int code = 0; code < kCodes; ++code)
    ASSERT_EQ(codes[code], code + code % 2);
}

}  // namespace
}  // namespace tilewright
