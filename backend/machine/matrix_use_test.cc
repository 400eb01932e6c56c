#include "backend/machine/matrix_use.h"

#include "backend/target.h"
#include "gtest/gtest.h"

namespace tilewright {
namespace {

using enum DType;

Unpackings Integers(DType input, DType weights) {
  return {Unpacking{input, kI32}, Unpacking{weights, kI32}};
}

Unpacking Block(Packing format) {
  return Unpacking::Of(format, CodeType(format), {kF8E8M0, {16}}, kBF16);
}

TEST(MatrixUseTest, IntegersTakeTheFastestExactMode) {
  const Target tiny = LoadTarget("tiny").value();
  MatrixUse use = MatrixUseOf(tiny, kI32, kI32, Integers(kU8, kI4));
  EXPECT_EQ(use.mode->input(), "i8");
  EXPECT_EQ(use.exact_terms, 0);
  EXPECT_EQ(MatrixUseOf(tiny, kI32, kI32, Integers(kU4, kI4)).mode->input(),
            "i4");

  // Its fp8 mode, and its f16 mode with f16 sums, are faster but would round.
  const Target c600 = LoadTarget("c600").value();
  use = MatrixUseOf(c600, kI32, kI32, Integers(kU8, kI8));
  EXPECT_EQ(use.mode, FindMatrixMode(c600, kF16, kF32));
  EXPECT_EQ(use.exact_terms, (1 << 24) / (255 * 128));
  EXPECT_FALSE(use.reads[0] || use.reads[1]);
}

TEST(MatrixUseTest, TheWiderOperandSetsTheRateOfBlockFloats) {
  const Target tiny = LoadTarget("tiny").value();
  const Unpacking wide = Block(Packing::kBfp8);
  const Unpacking narrow = Block(Packing::kBfp4);
  EXPECT_EQ(MatrixUseOf(tiny, kBF16, kF32, {wide, narrow}).mode->input(),
            "bfp8");
  const MatrixUse use = MatrixUseOf(tiny, kBF16, kF32, {.weights = narrow});
  EXPECT_EQ(use.mode->input(), "bf16");
  EXPECT_TRUE(use.reads[1]);
  const Target mk2 = LoadTarget("mk2").value();
  EXPECT_FALSE(MatrixUseOf(mk2, kF16, kF32, {.weights = narrow}).reads[1]);
}

}  // namespace
}  // namespace tilewright
