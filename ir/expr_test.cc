#include "ir/expr.h"

#include "support/testing.h"

namespace tilewright {
namespace {

using enum DType;

TEST(Expr, InliningSharesWhatIsEqualAndExtractingDropsTheRest) {
  Expr negate;
  negate.Add({Fn::kNeg, kF32, {negate.Arg(0, kF32)}});
  Expr expr;
  expr.Const(Scalar::FromInt(kI8, 1));
  const int x = expr.Arg(1, kF32);
  const int first = expr.Inline(negate, {x});
  EXPECT_EQ(expr.Inline(negate, {x}), first);
  EXPECT_EQ(expr.Extract(first),
            (Expr{{{Fn::kArg, kF32, {}, 1}, {Fn::kNeg, kF32, {0}}}}));
}

TEST(Expr, FunctionsCheckTheirTypes) {
  EXPECT_EQ(ResultOf(Fn::kLt, {kF16, kF16}, {}).value(), kBool);
  EXPECT_EQ(ResultOf(Fn::kSelect, {kBool, kI8, kI8}, {}).value(), kI8);
  EXPECT_ERROR(ResultOf(Fn::kSelect, {kI8, kI8, kI8}, {}), "not bool");
  EXPECT_ERROR(ResultOf(Fn::kAdd, {kF32, kF16}, {}), "differ in type");
  EXPECT_ERROR(ResultOf(Fn::kExp, {kI32}, {}), "does not take i32");
  EXPECT_ERROR(ResultOf(Fn::kBitcast, {kF32}, kI64), "widths differ");
}

TEST(Expr, VerifyChecksTheStructure) {
  const Instruction x{Fn::kArg, kF32};
  EXPECT_OK(Expr::Identity(kF32).Verify({kF32}));
  EXPECT_ERROR(Expr::Identity(kF32).Verify({kF16}), "no argument $0");
  EXPECT_ERROR(Expr().Verify({}), "not 0");
  EXPECT_ERROR((Expr{{x, {Fn::kNeg, kF32, {1}}}}.Verify({kF32})),
               "before it is computed");
  EXPECT_ERROR((Expr{{x, {Fn::kNeg, kF16, {0}}}}.Verify({kF32})),
               "gives f32, not f16");
}

TEST(Expr, IdentitiesAreInfiniteWhereTheTypeAllows) {
  EXPECT_EQ(IdentityOf(Fn::kMax, kF16).ToString(), "-inf");
  EXPECT_EQ(IdentityOf(Fn::kMax, kF8E4M3FN).ToString(), "-448");
  EXPECT_EQ(IdentityOf(Fn::kMin, kU8).ToString(), "255");
  EXPECT_EQ(IdentityOf(Fn::kMax, kBool).ToString(), "0");
  EXPECT_EQ(IdentityOf(Fn::kMul, kBF16).ToString(), "1");
}

}  // namespace
}  // namespace tilewright
