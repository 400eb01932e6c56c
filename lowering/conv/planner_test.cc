#include "lowering/conv/planner.h"

#include <limits>
#include <random>

#include "backend/target.h"
#include "lowering/conv/cost.h"
#include "support/arithmetic.h"
#include "support/testing.h"

namespace tilewright {
namespace {

constexpr int64_t kAmple = int64_t{1} << 40;

ConvCost CostOf(const Target& target, const ConvProblem& problem,
                const ConvPlan& plan) {
  return ConvCostModel(target, problem, plan.method).Of(plan);
}

int64_t ExhaustiveCycles(const Target& target, const ConvProblem& problem) {
  int64_t best = std::numeric_limits<int64_t>::max();
  for (ConvPlan plan : UnsplitPlans(target, problem)) {
    auto split = [&](auto& self, size_t dim, int64_t tiles) -> void {
      if (dim == problem.sizes.size()) {
        best = std::min(best, CostOf(target, problem, plan).cycles);
        return;
      }
      const int64_t most =
          std::min(tiles, CeilDiv(problem.sizes[dim], plan.grains[dim]));
      for (int64_t& count = plan.parallel[dim] = 1; count <= most; ++count) {
        self(self, dim + 1, tiles / count);
      }
    };
    split(split, 0, target.tiles());
  }
  return best;
}

TEST(PlannerTest, EqualsExhaustiveSearchOnSmallProblems) {
  std::mt19937 random(1);
  auto up_to = [&](int64_t n) {
    return 1 + static_cast<int64_t>(random() % n);
  };
  Target target = LoadTarget("mk2").value();
  for (int round = 0; round < 200; ++round) {
    target.set_tiles(up_to(40));
    const ConvProblem problem{.sizes = {up_to(4), up_to(60), up_to(3),
                                        up_to(70), up_to(200), up_to(5)},
                              .strides = {up_to(2)},
                              .dilations = {1},
                              .resident_weights = round % 2 == 0};
    const ConvPlan plan = PlanConv(target, problem, kAmple);
    EXPECT_LE(Product(plan.parallel), target.tiles());
    EXPECT_EQ(CostOf(target, problem, plan).cycles,
              ExhaustiveCycles(target, problem))
        << round;
  }
}

TEST(PlannerTest, SplitsSeriallyOnlyToFitTheBudget) {
  const Target target = LoadTarget("mk2").value();
  const ConvProblem matmul{.sizes = {4096, 1, 4096, 4096}};
  const ConvPlan roomy = PlanConv(target, matmul, kAmple);
  const ConvPlan tight = PlanConv(target, matmul, 100000);
  EXPECT_EQ(Product(roomy.serial), 1);
  EXPECT_GT(Product(tight.serial), 1);
  EXPECT_LE(CostOf(target, matmul, tight).bytes, 100000);
  EXPECT_GT(CostOf(target, matmul, tight).cycles,
            CostOf(target, matmul, roomy).cycles);
}

TEST(PlannerTest, ChoosesTheMethodThatSuitsTheShape) {
  const Target target = LoadTarget("mk2").value();
  auto method = [&](const ConvProblem& problem) {
    return PlanConv(target, problem, kAmple).method;
  };
  EXPECT_EQ(method({.sizes = {512, 1, 512, 512}}), ConvMethod::kMatrix);
  EXPECT_EQ(method({.sizes = {1, 1, 4096, 4096}, .resident_weights = true}),
            ConvMethod::kDot);
  EXPECT_EQ(method({.sizes = {1, 56, 56, 144, 1, 1, 3, 3},
                    .strides = {1, 1},
                    .dilations = {1, 1}}),
            ConvMethod::kDepthwise);
}

}  // namespace
}  // namespace tilewright
