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
constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

ConvCost CostOf(const Target& target, const ConvProblem& problem,
                const ConvPlan& plan) {
  return ConvCostModel(target, Restate(problem, plan.form), plan).Of(plan);
}

// Tries every form, vertex, numbering of tiles, and count of tiles and, where
// that doesn't fit, of steps.
int64_t ExhaustiveCycles(const Target& target, const ConvProblem& problem,
                         int64_t budget) {
  int64_t best = kNone;
  for (const ConvForm& form : FormsOf(problem)) {
    const Restated restated = Restate(problem, form);
    const ConvProblem& p = restated.problem;
    for (ConvPlan plan : UnsplitPlans(target, restated)) {
      const ConvCostModel model(target, restated, plan);
      auto grains = [&](int dim) {
        return CeilDiv(p.sizes[dim], plan.grains[dim]);
      };
      auto serialise = [&](auto& self, int dim) -> void {
        if (dim == p.dims()) {
          const ConvCost cost = model.Of(plan);
          if (cost.bytes <= budget) best = std::min(best, cost.cycles);
          return;
        }
        const int64_t most =
            budget == kAmple ? 1 : grains(dim) / plan.parallel[dim];
        for (int64_t& count = plan.serial[dim] = 1; count <= most; ++count)
          self(self, dim + 1);
      };
      auto split = [&](auto& self, int dim, int64_t tiles) -> void {
        if (dim == p.dims()) {
          for (const Dims& order : TileOrders(p)) {
            plan.tile_order = order;
            serialise(serialise, 0);
          }
          return;
        }
        for (int64_t& count = plan.parallel[dim] = 1;
             count <= std::min(tiles, grains(dim)); ++count) {
          self(self, dim + 1, tiles / count);
        }
      };
      split(split, 0, target.tiles());
    }
  }
  return best;
}

class PlannerTest : public testing::Test {
 protected:
  int64_t UpTo(int64_t n) { return 1 + static_cast<int64_t>(random_() % n); }

  std::mt19937 random_{1};
  Target target_ = LoadTarget("mk2").value();
};

TEST_F(PlannerTest, EqualsExhaustiveSearchOnSmallProblems) {
  for (int round = 0; round < 200; ++round) {
    target_.set_tiles(UpTo(40));
    ConvProblem problem{
        .sizes = {UpTo(4), UpTo(60), UpTo(3), UpTo(round % 3 == 0 ? 4 : 70),
                  UpTo(round % 4 == 0 ? 4 : 200), UpTo(4)},
        .strides = {UpTo(2)},
        .dilations = {1},
        .resident = {round % 5 == 0, round % 2 == 0}};
    if (problem.sizes.back() == 1) problem.strides = {1};
    if (round % 7 < 3) problem.types = {DType::kF16, DType::kF16};
    const ConvPlan plan = PlanConv(target_, problem, kAmple)[0];
    EXPECT_LE(Product(plan.parallel), target_.tiles());
    EXPECT_EQ(CostOf(target_, problem, plan).cycles,
              ExhaustiveCycles(target_, problem, kAmple))
        << round;
  }
}

TEST_F(PlannerTest, EqualsExhaustiveSearchUnderABudget) {
  int serial = 0;
  for (int round = 0; round < 60; ++round) {
    target_.set_tiles(UpTo(6));
    const ConvProblem problem{
        .sizes = {UpTo(8), UpTo(2), 8 * UpTo(4), 8 * UpTo(8)}};
    const int64_t budget =
        CostOf(target_, problem, PlanConv(target_, problem, kAmple)[0]).bytes /
        2;
    const int64_t best = ExhaustiveCycles(target_, problem, budget);
    if (best == kNone) continue;
    const ConvPlan plan = PlanConv(target_, problem, budget)[0];
    EXPECT_LE(CostOf(target_, problem, plan).bytes, budget) << round;
    EXPECT_EQ(CostOf(target_, problem, plan).cycles, best) << round;
    serial += Product(plan.serial) > 1 ? 1 : 0;
  }
  EXPECT_GT(serial, 20);
}

TEST_F(PlannerTest, SplitsSeriallyOnlyToFitTheBudget) {
  const ConvProblem matmul{.sizes = {4096, 1, 4096, 4096}};
  const ConvPlan roomy = PlanConv(target_, matmul, kAmple)[0];
  const ConvPlan tight = PlanConv(target_, matmul, 100000)[0];
  EXPECT_EQ(Product(roomy.serial), 1);
  EXPECT_GT(Product(tight.serial), 1);
  EXPECT_LE(CostOf(target_, matmul, tight).bytes, 100000);
  EXPECT_GT(CostOf(target_, matmul, tight).cycles,
            CostOf(target_, matmul, roomy).cycles);
}

TEST_F(PlannerTest, ChoosesWhatSuitsTheShape) {
  auto plan = [&](Dims sizes) {
    const Dims ones((sizes.size() - 4) / 2, 1);
    return PlanConv(
        target_,
        {.sizes = std::move(sizes), .strides = ones, .dilations = ones},
        kAmple)[0];
  };
  EXPECT_EQ(plan({512, 1, 512, 512}).method, ConvMethod::kMatrix);
  EXPECT_EQ(plan({1, 4096, 1, 4096}).method, ConvMethod::kDot);
  EXPECT_EQ(plan({1, 4096, 512, 1}).method, ConvMethod::kOuter);
  EXPECT_EQ(plan({4, 56, 56, 144, 1, 1, 5, 5}).method, ConvMethod::kDepthwise);
  EXPECT_EQ(plan({4, 56, 56, 64, 4, 4, 3, 3}).merged_groups, 2);
  EXPECT_TRUE(plan({8, 1, 100000, 256}).form.swap);
  EXPECT_FALSE(plan({64, 8, 8, 1, 256, 1, 1, 64}).form.expanded.empty());
}

}  // namespace
}  // namespace tilewright
