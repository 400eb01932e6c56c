#include "ir/scalar.h"

#include <cmath>
#include <limits>

#include "support/testing.h"

namespace tilewright {
namespace {

using enum DType;

TEST(Scalar, IntegersDropTheFractionAndWrap) {
  EXPECT_EQ(Scalar::FromDouble(kI8, -2.9).ToInt(), -2);
  EXPECT_EQ(Scalar::FromDouble(kI8, 200).ToInt(), -56);
  EXPECT_EQ(Scalar::FromDouble(kI32, NAN).ToInt(), 0);
  EXPECT_EQ(Scalar::FromDouble(kU64, 0x1p63).bits, uint64_t{1} << 63);
  EXPECT_EQ(Scalar::FromInt(kI4, -1).bits, 0xf);
  EXPECT_EQ(Scalar::FromInt(kI4, -1).Cast(kU16).ToInt(), 65535);
  EXPECT_EQ(Scalar::FromInt(kI32, 256).Cast(kBool).bits, 1);
}

TEST(Scalar, WideIntegersDoNotPassThroughDouble) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  EXPECT_EQ(Scalar::FromInt(kI64, kOdd).Cast(kU64).bits, kOdd);
  // Just over half way between two floats. As a double it would be a tie.
  const Scalar over_half = Scalar::FromInt(kI64, kOdd + (int64_t{1} << 36));
  EXPECT_EQ(over_half.Cast(kF32).ToDouble(), 0x1p60 + 0x1p37);
  EXPECT_EQ(over_half.Cast(kU64).Cast(kF32).ToDouble(), 0x1p60 + 0x1p37);
  EXPECT_EQ(Scalar::FromInt(kF32, -over_half.ToInt()).ToDouble(),
            -0x1p60 - 0x1p37);
  EXPECT_EQ(Scalar::FromInt(kF64, kOdd).ToDouble(), 0x1p60);
}

TEST(Scalar, KnowsTheExtremes) {
  EXPECT_EQ(Scalar::Lowest(kI2).ToInt(), -2);
  EXPECT_EQ(Scalar::Lowest(kI64).ToInt(), std::numeric_limits<int64_t>::min());
  EXPECT_EQ(Scalar::Highest(kU64).ToString(), "18446744073709551615");
  EXPECT_EQ(Scalar::Lowest(kF16).ToString(), "-65504");
}

TEST(Scalar, TextReadsBack) {
  for (const DTypeInfo& info : kDTypes) {
    for (const Scalar value :
         {Scalar::Lowest(info.type), Scalar::Highest(info.type),
          Scalar{info.type, 1}, Scalar::FromDouble(info.type, 0.1),
          Scalar::FromDouble(info.type, -0.0)}) {
      EXPECT_EQ(Scalar::Parse(info.type, value.ToString()), value) << info.name;
    }
  }
  EXPECT_EQ(Scalar::FromDouble(kF32, 0.1).ToString(), "0.1");
  EXPECT_EQ(Scalar::Parse(kI8, "128"), std::nullopt);
  EXPECT_EQ(Scalar::Parse(kU64, "-1"), std::nullopt);
  EXPECT_EQ(Scalar::Parse(kI32, "1.5"), std::nullopt);
}

}  // namespace
}  // namespace tilewright
