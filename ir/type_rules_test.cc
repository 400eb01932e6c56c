#include "ir/type_rules.h"

#include <string>

#include "absl/strings/str_join.h"
#include "ir/parser.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// The result types of `op`, in text, on inputs %0, %1... Or else the error.
std::string Infer(std::string_view op, const std::vector<std::string>& inputs) {
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i) {
    absl::StrAppend(&text, "%", i, " = input() type=", inputs[i], "\n");
  }
  const auto graph = ParseGraph(absl::StrCat(text, "%y = ", op, " return"));
  if (!graph.ok()) return std::string(graph.status().message());
  return absl::StrCat(graph->type(ValueId(std::ssize(inputs))));
}

using testing::HasSubstr;

TEST(TypeRules, Products) {
  EXPECT_EQ(
      Infer("conv(%0, %1) groups=2 axes=[()]", {"f32[5,4,9]", "f32[6,2,3]"}),
      "f32[5,6,7]");
  EXPECT_THAT(
      Infer("conv(%0, %1)", {"f32[1,3]", "f32[8,32]"}),
      HasSubstr("the weight has 32 input channels, but the input has 3"));
  EXPECT_THAT(Infer("conv(%0, %1) groups=2", {"f32[1,4]", "f32[3,2]"}),
              HasSubstr("do not divide"));
  EXPECT_EQ(Infer("matmul(%0, %1)", {"f8e5m2[2,3,4]", "f8e5m2[2,4,5]"}),
            "f16[2,3,5]");
  EXPECT_EQ(
      Infer("matmul(%0, %0, %0) epilogue={lt($0:i8, $1:i8)}", {"i8[1,2,2]"}),
      "bool[1,2,2]");
  EXPECT_THAT(Infer("matmul(%0, %0, %0)", {"i8[1,2,2]"}),
              HasSubstr("no epilogue"));
  EXPECT_THAT(Infer("matmul(%0, %0)", {"i8[1,2,3]"}),
              HasSubstr("cannot multiply"));
}

TEST(TypeRules, MapsAndReductions) {
  EXPECT_THAT(Infer("map(%0, %1) expr={$0:f32}", {"f32[2]", "f32[1]"}),
              HasSubstr("differ in shape"));
  EXPECT_EQ(Infer("reduce(%0) axes=[0,2]", {"f32[2,3,4]"}), "f32[1,3,1]");
  EXPECT_THAT(Infer("reduce(%0) fn=sub", {"f32[2]"}),
              HasSubstr("cannot combine"));
  EXPECT_EQ(
      Infer("window(%0) sizes=[3] strides=[2] dilations=[2]", {"f32[10]"}),
      "f32[3]");
  EXPECT_THAT(Infer("scan(%0, %0)", {"f32[2]"}),
              HasSubstr("takes 1 operands, not 2"));
}

TEST(TypeRules, Indexing) {
  EXPECT_EQ(Infer("gather(%0, %1)", {"u8[2,9,4]", "i64[2,3]"}), "u8[2,3,4]");
  EXPECT_THAT(Infer("gather(%0, %1)", {"u8[2,0,4]", "i64[2,3]"}),
              HasSubstr("the axis is empty"));
  EXPECT_THAT(Infer("scatter(%0, %1, %0)", {"u8[2,9,4]", "i64[2,3]"}),
              HasSubstr("the updates"));
}

TEST(TypeRules, BodiesMustAgree) {
  EXPECT_THAT(Infer(R"(if(%0) then_body={%a = iota() size=1 return "y" %a}
                              else_body={%a = iota() size=2 return "y" %a})",
                    {"bool[]"}),
              HasSubstr("(i64[2]), not (i64[1])"));
  EXPECT_THAT(Infer(R"(loop(%0) body={%i = input() type=i64[] return "go" %i})",
                    {"bool[]"}),
              HasSubstr("the body's outputs are (i64[]), not (bool[])"));
  EXPECT_THAT(Infer("if(%0)", {"bool[]"}), HasSubstr("a body is missing"));
}

}  // namespace
}  // namespace tilewright
