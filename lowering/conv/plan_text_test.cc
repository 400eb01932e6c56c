#include "lowering/conv/plan_text.h"

#include "backend/target.h"
#include "support/testing.h"

namespace tilewright {
namespace {

absl::StatusOr<std::string> Reread(std::string_view text) {
  const ConvProblem conv{
      .sizes = {4, 28, 1, 64, 3, 7}, .strides = {1}, .dilations = {1}};
  ABSL_ASSIGN_OR_RETURN(
      const ConvPlan plan,
      ParsePlan(LoadTarget("tiny").value(), conv, text, 1 << 20));
  return PlanToString(conv, plan);
}

TEST(PlanTextTest, RoundTrips) {
  for (const std::string_view text :
       {"matrix", "dot kernel0=2 field0=7x2 out=1x4/8",
        "matrix expand=0 flatten swap out=14/8"}) {
    EXPECT_EQ(Reread(text).value(), text);
  }
  EXPECT_EQ(Reread(" dot\tbatch=2x1/1 \r\n").value(), "dot batch=2");
}

TEST(PlanTextTest, ThePlannerCanChooseTheSplits) {
  EXPECT_THAT(Reread("dot auto").value(), testing::MatchesRegex("dot .*=.*"));
}

TEST(PlanTextTest, ErrorsNameTheCause) {
  EXPECT_ERROR(Reread("depthwise"), R"(starts with one of "matrix", "dot", )");
  EXPECT_ERROR(Reread(""), "starts with one of");
  EXPECT_ERROR(Reread("dot rows=2"),
               R"(no dimension "rows", only "batch", "field0")");
  EXPECT_ERROR(Reread("dot batch=2 batch=2"), "split twice");
  EXPECT_ERROR(Reread("dot batch=0"), "in positive numbers");
  EXPECT_ERROR(Reread("dot batch=2x"), "in positive numbers");
  EXPECT_ERROR(Reread("dot batch=2x3"), "only 4 grains");
  EXPECT_ERROR(Reread("dot batch=4 out=8"), "more than the 16 tiles");
  EXPECT_ERROR(Reread("dot field0=1x28 out=1x64"), "more than 256 steps");
}

}  // namespace
}  // namespace tilewright
