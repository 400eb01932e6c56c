#include "backend/host/evaluator.h"

#include <string>

#include "absl/strings/str_join.h"
#include "ir/parser.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Runs `op` on constants %0, %1... Gives its results as constants are written,
// or else the error.
std::string Of(std::string_view op, const std::vector<std::string>& constants,
               int results = 1) {
  std::string text;
  for (size_t i = 0; i < constants.size(); ++i) {
    absl::StrAppend(&text, "%", i, " = constant() value=", constants[i], "\n");
  }
  std::vector<std::string> names;
  names.reserve(results);
  for (int i = 0; i < results; ++i) names.push_back(absl::StrCat("%y", i));
  absl::StrAppend(&text, absl::StrJoin(names, ", "), " = ", op,
                  "\nreturn \"y\" ", absl::StrJoin(names, ", \"y\" "));
  const absl::StatusOr<Graph> graph = ParseGraph(text);
  CHECK_OK(graph.status());
  const auto outputs = Evaluate(*graph, {});
  if (!outputs.ok()) return std::string(outputs.status().message());
  return absl::StrJoin(*outputs, " ", [](std::string* out, const Tensor& y) {
    absl::StrAppend(out, y.type(), "{");
    for (int64_t i = 0; i < y.elements(); ++i) {
      absl::StrAppend(out, i == 0 ? "" : ",", y.Get(i).ToString());
    }
    *out += "}";
  });
}

std::string Binary(std::string_view fn, const std::string& a,
                   const std::string& b) {
  const std::string type = a.substr(0, a.find('['));
  return Of(
      absl::StrCat("map(%0, %1) expr={", fn, "($0:", type, ", $1:", type, ")}"),
      {a, b});
}

TEST(Evaluator, IntegersWrapAndNeverTrap) {
  EXPECT_EQ(Binary("div", "i8[3]{-7,-128,5}", "i8[3]{2,-1,0}"),
            "i8[3]{-3,-128,0}");
  EXPECT_EQ(Binary("rem", "i8[3]{-7,7,5}", "i8[3]{2,-2,0}"), "i8[3]{-1,1,0}");
  EXPECT_EQ(Binary("pow", "i8[4]{3,2,-1,0}", "i8[4]{5,-1,-3,0}"),
            "i8[4]{-13,0,-1,1}");
  EXPECT_EQ(Binary("shl", "u8[2]{129,1}", "u8[2]{1,200}"), "u8[2]{2,0}");
  EXPECT_EQ(Binary("lt", "u64[]{1}", "u64[]{18446744073709551615}"),
            "bool[]{1}");
  EXPECT_EQ(Of("map(%0) expr={not($0:bool)}", {"bool[2]{0,1}"}),
            "bool[2]{1,0}");
}

TEST(Evaluator, FloatsRoundAtEveryStep) {
  EXPECT_EQ(Of("map(%0) expr={sub(add($0:f16, 1:f16), $0:f16)}",
               {"f16[2]{1024,2048}"}),
            "f16[2]{1,0}");
  EXPECT_EQ(Of("map(%0) expr={round($0:f32)}", {"f32[3]{0.5,1.5,-2.5}"}),
            "f32[3]{0,2,-2}");
  EXPECT_EQ(Binary("max", "f32[2]{nan,1}", "f32[2]{1,nan}"), "f32[2]{nan,nan}");
  EXPECT_EQ(Of("map(%0) expr={bitcast:u16($0:f16)}", {"f16[]{1}"}),
            "u16[]{15360}");
}

TEST(Evaluator, ReductionsAccumulateWide) {
  EXPECT_EQ(Of("reduce(%0) axes=[0]", {"f16[3]{2048,1,1}"}), "f16[1]{2050}");
  EXPECT_EQ(Of("reduce(%0) fn=min axes=[0]", {"i8[0]{}"}), "i8[1]{127}");
  EXPECT_EQ(Of("scan(%0) fn=mul", {"i8[2,2]{1,2,3,4}"}), "i8[2,2]{1,2,3,8}");
  EXPECT_EQ(Of("window(%0) sizes=[2] strides=[2] dilations=[3]",
               {"i8[6]{1,2,4,8,16,32}"}),
            "i8[2]{9,36}");
}

TEST(Evaluator, ConvTransformsItsOperandsInOrder) {
  const std::vector<std::string> operands = {"i32[1,1,3]{1,2,3}",
                                             "i32[1,1,2]{10,1}"};
  auto conv = [&](std::string_view axis) {
    return Of(absl::StrCat("conv(%0, %1) axes=[(", axis, ")]"), operands);
  };
  EXPECT_EQ(conv(""), "i32[1,1,2]{12,23}");
  // The input becomes 3, 0, 2, 0.
  EXPECT_EQ(conv("input=(truncate_low=1 dilation=2 pad_low=1 flip=true)"),
            "i32[1,1,3]{30,2,20}");
  // The kernel becomes 1, 0, 10.
  EXPECT_EQ(conv("kernel=(dilation=2 flip=true)"), "i32[1,1,1]{31}");
  // The product is 1, 12, 23, 30.
  EXPECT_EQ(conv("input=(pad_low=1 pad_high=1) output=(truncate_low=1 stride=2 "
                 "pad_low=1)"),
            "i32[1,1,3]{0,12,30}");
}

TEST(Evaluator, ProductsKeepGroupsApart) {
  EXPECT_EQ(Of("conv(%0, %1) groups=2",
               {"f32[1,4]{1,2,3,4}", "f32[4,2]{1,0,0,1,1,1,1,-1}"}),
            "f32[1,4]{1,2,7,-1}");
  EXPECT_EQ(Of("conv(%0, %1) axes=[(), ()]",
               {"f32[1,1,2,3]{1,2,3,4,5,6}", "f32[1,1,2,2]{1000,100,10,1}"}),
            "f32[1,1,1,2]{1245,2356}");
  EXPECT_EQ(
      Of("matmul(%0, %1, %2) epilogue={sub($0:f32, $1:f32)}",
         {"f32[2,1,2]{1,2,3,4}", "f32[2,2,1]{5,6,7,8}", "f32[2,1,1]{10,20}"}),
      "f32[2,1,1]{7,33}");
}

TEST(Evaluator, Views) {
  const std::string x = "i8[2,3]{1,2,3,4,5,6}";
  EXPECT_EQ(Of("permute(%0) from=[2,0,1]", {"i8[2,1,3]{1,2,3,4,5,6}"}),
            "i8[3,2,1]{1,4,2,5,3,6}");
  EXPECT_EQ(Of("slice(%0) starts=[1,0] sizes=[1,2] steps=[1,2]", {x}),
            "i8[1,2]{4,6}");
  EXPECT_EQ(Of("reverse(%0) axes=[1]", {x}), "i8[2,3]{3,2,1,6,5,4}");
  EXPECT_EQ(
      Of("pad(%0) low=[1] high=[0] interior=[1] value=9:i8", {"i8[2]{1,2}"}),
      "i8[4]{9,1,9,2}");
}

TEST(Evaluator, IndicesWrapOrFail) {
  const std::string table = "i8[2,2,1]{1,2,3,4}";
  EXPECT_EQ(Of("gather(%0, %1)", {table, "i64[2,1]{-1,0}"}), "i8[2,1,1]{2,3}");
  EXPECT_EQ(
      Of(R"(gather(%0, %1) from "g" "Gather")", {table, "i64[2,1]{2,0}"}),
      "node \"g\" (Gather): index 2 is out of range for an axis of size 2");
  const std::vector<std::string> updates = {table, "i64[2,2]{0,0,1,-2}",
                                            "i8[2,2,1]{10,20,30,40}"};
  EXPECT_EQ(Of("scatter(%0, %1, %2)", updates), "i8[2,2,1]{20,2,40,30}");
  EXPECT_EQ(Of("scatter(%0, %1, %2) fn=add", updates), "i8[2,2,1]{31,2,43,34}");
}

TEST(Evaluator, Selections) {
  EXPECT_EQ(Of("sort(%0) descending=true", {"f32[4]{1,nan,2,1}"}, 2),
            "f32[4]{nan,2,1,1} i64[4]{1,2,0,3}");
  EXPECT_EQ(Of("compress(%0, %1) axis=1", {"i8[2,2]{1,2,3,4}", "bool[2]{0,1}"}),
            "i8[2,1]{2,4}");
  // The first example of ONNX's Unique, and then the same sorted.
  const std::string x = "i8[6]{2,1,1,3,4,3}";
  EXPECT_EQ(
      Of("unique(%0)", {x}, 4),
      "i8[4]{2,1,3,4} i64[4]{0,1,3,4} i64[6]{0,1,1,2,3,2} i64[4]{1,2,2,1}");
  EXPECT_EQ(
      Of("unique(%0) sorted=true", {x}, 4),
      "i8[4]{1,2,3,4} i64[4]{1,0,3,4} i64[6]{1,0,0,2,3,2} i64[4]{2,1,2,1}");
  // Box 1, given by its other corners, covers two thirds of box 0.
  EXPECT_EQ(Of("non_max_suppression(%0, %1, %2, %3, %3)",
               {"f32[1,4,4]{0,0,1,3, 1,2,0,0, 5,5,6,6, 8,8,9,9}",
                "f32[1,1,4]{0.7,0.9,0.6,0.4}", "i64[]{9}", "f32[]{0.5}"}),
            "i64[2,3]{0,0,1,0,0,2}");
}

TEST(Evaluator, ALoopEndsByItsTripsOrItsCondition) {
  // Adds the iteration number while the total is under the limit.
  auto loop = [](std::string_view trips, const std::string& go) {
    return Of(absl::StrCat("loop(%0, %1, %2) ", trips, R"( body={
        %i = input() type=i64[]  %sum = input() type=i64[]  %limit = input() type=i64[]
        %next = map(%sum, %i) expr={add($0:i64, $1:i64)}
        %go = map(%next, %limit) expr={lt($0:i64, $1:i64)}
        return "go" %go, "sum" %next})"),
              {go, "i64[]{100}", "i64[]{108}"});
  };
  EXPECT_EQ(loop("", "bool[]{1}"), "i64[]{110}");
  EXPECT_EQ(loop("trips=3", "bool[]{1}"), "i64[]{103}");
  EXPECT_EQ(loop("", "bool[]{0}"), "i64[]{100}");
}

TEST(Evaluator, RefusesATensorThatTheHostCannotHold) {
  EXPECT_THAT(Of("broadcast(%0) shape=[10000000000]", {"f64[1]{1}"}),
              testing::HasSubstr("over the host's limit"));
}

}  // namespace
}  // namespace tilewright
