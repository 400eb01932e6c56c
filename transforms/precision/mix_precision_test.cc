#include "transforms/precision/mix_precision.h"

#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

absl::StatusOr<Graph> ToF16(const Graph& graph) {
  return MixPrecision(graph, DType::kF16);
}

// The types that the ops from the node "it" give, where `middle` makes %m of
// the product %p, and another product takes %m.
std::string TypesBetweenProducts(std::string_view middle) {
  const Graph graph =
      ToF16(Parse(absl::StrCat(
                "%x = input() type=f32[1,8,8]  %p = matmul(%x, %x)\n", middle,
                R"( %y = matmul(%m, %x)  return "y" %y)")))
          .value();
  std::vector<DType> types;
  for (const Op& op : graph.ops()) {
    if (op.origin.node == "it")
      types.push_back(graph.type(op.results[0]).dtype);
  }
  return absl::StrJoin(types, " ");
}

TEST(MixPrecision, StoresWeightsNarrowAndRunsPlainEpiloguesNarrow) {
  ExpectRewrite(ToF16, R"(
    %x = input() type=f32[1,1,2]
    %w = constant() value=f32[1,2,2]{1, 2, 3, 4}
    %b = constant() value=f32[1,1,2]{5, 6}
    %y = matmul(%x, %w, %b) epilogue={max(add($0:f32, $1:f32), 0:f32)}
    return "y" %y)",
                R"(
    %x = input() type=f32[1,1,2]
    %half = map(%x) expr={cast:f16($0:f32)}
    %w = constant() value=f16[1,2,2]{1, 2, 3, 4}
    %b = constant() value=f16[1,1,2]{5, 6}
    %p = matmul(%half, %w, %b) epilogue={max(add($0:f16, $1:f16), 0:f16)}
    %y = map(%p) expr={cast:f32($0:f16)}
    return "y" %y)");
}

TEST(MixPrecision, LeavesAGraphWithNoProductAlone) {
  ExpectUnchanged(ToF16, R"(
    %x = input() type=f32[4]
    %y = map(%x) expr={add($0:f32, 1:f32)}
    return "y" %y)");
}

TEST(MixPrecision, StoresABoundedFunctionNarrowButNotAPower) {
  auto types = [](std::string_view expr) {
    return TypesBetweenProducts(
        absl::StrCat("%a = map(%p) expr={", expr,
                     R"(} from "it" "Op"  %m = map(%a) expr={tanh($0:f32)})"));
  };
  EXPECT_EQ(types("erf($0:f32)"), "f16");
  EXPECT_EQ(types("exp($0:f32)"), "f32");
  EXPECT_EQ(types("log($0:f32)"), "f32");
  EXPECT_EQ(types("mul($0:f32, $0:f32)"), "f32");
  EXPECT_EQ(types("div(1:f32, $0:f32)"), "f32");
  EXPECT_EQ(types("add($0:f32, -3e38:f32)"), "f32");
}

TEST(MixPrecision, SumsInF32ButStoresWhatIsCentredNarrow) {
  EXPECT_EQ(TypesBetweenProducts(R"(
    %s = reduce(%p) fn=add axes=[2] from "it" "Op"
    %b = broadcast(%s) shape=[1,8,8]
    %c = map(%p, %b) expr={sub($0:f32, $1:f32)} from "it" "Op"
    %m = map(%c) expr={tanh($0:f32)})"),
            "f32 f32 f16");
}

TEST(MixPrecision, KeepsWhatBecomesAnIndexWide) {
  EXPECT_EQ(TypesBetweenProducts(R"(
    %a = map(%p) expr={mul($0:f32, 100:f32)} from "it" "Op"
    %m = map(%a) expr={floor($0:f32)})"),
            "f32");
}

TEST(MixPrecision, GivesProbesAsTheyAreStored) {
  const Graph graph = MixPrecision(Parse(R"(
    %x = input() type=f32[1,8,8]
    %p = matmul(%x, %x) epilogue={tanh($0:f32)}
    %y = matmul(%p, %x)
    return "y" %y, "probe" %p)"),
                                   DType::kBF16, /*results=*/1)
                          .value();
  EXPECT_EQ(graph.type(graph.outputs()[0].value).dtype, DType::kF32);
  EXPECT_EQ(graph.type(graph.outputs()[1].value).dtype, DType::kBF16);
}

}  // namespace
}  // namespace tilewright
