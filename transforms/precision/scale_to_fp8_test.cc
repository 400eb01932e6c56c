#include "transforms/precision/scale_to_fp8.h"

#include <cmath>
#include <string>
#include <vector>

#include "backend/host/evaluator.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(ScaleToFp8, GivesOnlyGradientsTheirFormat) {
  const Graph graph = ScaleToFp8(Parse(R"(
    %x = input() type=f16[1,4,4]  %w = input() type=f16[1,4,4]
    %g = input() type=f16[1,4,4]
    %y = matmul(%x, %w) from "fc" "MatMul"
    %dw = matmul(%x, %g) from "fc" "MatMulGrad" gradient
    %dx = matmul(%g, %w) from "fc" "MatMulGrad" gradient
    return "y" %y, "dw" %dw, "dx" %dx)"),
                                 {})
                          .value();
  std::vector<std::string> types;
  for (const Op& op : graph.ops()) {
    if (!op.Is<op::Matmul>()) continue;
    types.push_back(absl::StrCat(graph.type(op.operands[0]).dtype, " ",
                                 graph.type(op.operands[1]).dtype));
  }
  EXPECT_THAT(types, testing::ElementsAre("f8e4m3fnuz f8e4m3fnuz",
                                          "f8e4m3fnuz f8e5m2fnuz",
                                          "f8e5m2fnuz f8e4m3fnuz"));
}

TEST(ScaleToFp8, IsExactForShortValuesOfAnySize) {
  const Graph graph = ScaleToFp8(Parse(R"(
    %x = input() type=f16[1,1,2]
    %w = constant() value=f16[1,2,1]{1024, -512}
    %y = matmul(%x, %w)
    return "y" %y)"),
                                 {})
                          .value();
  for (const double size : {0.0, 0x1p-24, 0x1p-10, 1.0, 16.0}) {
    const Tensor x =
        Tensor::FromDoubles({DType::kF16, {1, 1, 2}}, {3 * size, size});
    EXPECT_EQ(Evaluate(graph, {x}).value()[0].Get(0).ToDouble(), 2560 * size);
  }
  const Tensor x = Tensor::FromDoubles({DType::kF16, {1, 1, 2}}, {INFINITY, 1});
  EXPECT_TRUE(std::isnan(Evaluate(graph, {x}).value()[0].Get(0).ToDouble()));
}

}  // namespace
}  // namespace tilewright
