#include "support/decimal.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(DecimalTest, OnlyLeadingZerosOfNumbersGo) {
  EXPECT_EQ(WithoutLeadingZeros("0736"), "736");
  EXPECT_EQ(WithoutLeadingZeros("a01: -007 b: 00.05 c: 100 d: 000"),
            "a01: -7 b: 0.05 c: 100 d: 0");
  EXPECT_EQ(WithoutLeadingZeros("0x010,08"), "0x010,8");
}

TEST(DecimalTest, StringsAndCommentsStay) {
  EXPECT_EQ(WithoutLeadingZeros("name: \"v \\\" 007\" # it's 01\nn: 01"),
            "name: \"v \\\" 007\" # it's 01\nn: 1");
}

}  // namespace
}  // namespace tilewright
