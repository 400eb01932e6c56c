#include "ir/minifloat.h"

#include <cmath>

#include "support/testing.h"

namespace tilewright {
namespace {

using enum DType;

// From IEEE 754, the OCP's 8-bit and microscaling formats, and ONNX's float 8
// page.
TEST(Minifloat, HasThePublishedRanges) {
  const struct {
    DType type;
    double largest;
    double code_one;
  } formats[] = {{kF16, 65504, 0x1p-24},       {kBF16, 0x1.fep127, 0x1p-133},
                 {kF8E4M3FN, 448, 0x1p-9},     {kF8E4M3FNUZ, 240, 0x1p-10},
                 {kF8E5M2, 57344, 0x1p-16},    {kF8E5M2FNUZ, 57344, 0x1p-17},
                 {kF8E8M0, 0x1p127, 0x1p-126}, {kF4E2M1, 6, 0.5}};
  for (const auto& [type, largest, code_one] : formats) {
    EXPECT_EQ(MinifloatMax(type), largest) << Info(type).name;
    EXPECT_EQ(DecodeMinifloat(type, 1), code_one) << Info(type).name;
    for (uint32_t code = 0; code < 1U << BitsOf(type); ++code) {
      const double value = DecodeMinifloat(type, code);
      if (!std::isnan(value)) ASSERT_EQ(EncodeMinifloat(type, value), code);
    }
  }
}

TEST(Minifloat, RoundsOnceWithTiesToEven) {
  EXPECT_EQ(EncodeMinifloat(kF16, 1 + 0x1p-11), 0x3c00);
  EXPECT_EQ(EncodeMinifloat(kF16, 1 + 0x3p-11), 0x3c02);
  // Going through f32 would make this a tie.
  EXPECT_EQ(EncodeMinifloat(kF16, 1 + 0x1p-11 + 0x1p-40), 0x3c01);
  EXPECT_EQ(EncodeMinifloat(kF16, -0x1p-25), 0x8000);
  EXPECT_EQ(EncodeMinifloat(kF8E4M3FNUZ, -0x1p-25), 0);
}

TEST(Minifloat, OverflowsToWhatTheTypeHas) {
  EXPECT_EQ(EncodeMinifloat(kF16, 65519), 0x7bff);
  EXPECT_EQ(EncodeMinifloat(kF16, 65520), 0x7c00);
  EXPECT_EQ(EncodeMinifloat(kF8E4M3FN, 464), 0x7e);
  EXPECT_EQ(EncodeMinifloat(kF8E4M3FN, 465), 0x7f);
  EXPECT_EQ(EncodeMinifloat(kF8E5M2FNUZ, INFINITY), 0x80);
  EXPECT_EQ(EncodeMinifloat(kF4E2M1, -1e300), 0xf);
}

}  // namespace
}  // namespace tilewright
