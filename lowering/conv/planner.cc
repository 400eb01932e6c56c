#include "lowering/conv/planner.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/target.h"
#include "lowering/conv/cost.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Each serial piece is a step of the program.
constexpr int64_t kMaxSerialSteps = 256;

// The best so far: least over the budget, then fastest, then first found.
struct Best {
  ConvPlan plan;
  int64_t excess = std::numeric_limits<int64_t>::max();
  int64_t cycles = 0;
};

class Search {
 public:
  Search(const Target& target, const ConvProblem& problem, int64_t budget,
         ConvPlan unsplit, Best& best)
      : problem_(problem),
        model_(target, problem, unsplit.method),
        budget_(budget),
        plan_(std::move(unsplit)),
        best_(best) {
    for (size_t dim = 0; dim < problem.sizes.size(); ++dim) {
      const int64_t grains =
          grains_.emplace_back(CeilDiv(problem.sizes[dim], plan_.grains[dim]));
      // Of the splits that give one size of part, more tiles help only if they
      // make an even number, so that neighbours can share a multicast, or if
      // they are summed over, since they then share the reduction.
      std::vector<int64_t>& splits = splits_.emplace_back();
      for (int64_t count = std::min(grains, target.tiles()); count >= 1;
           --count) {
        const int64_t fewest = CeilDiv(grains, CeilDiv(grains, count));
        const bool pairs =
            count == fewest + 1 && count % 2 == 0 && dim <= problem.out();
        if (count == fewest || pairs || dim >= problem.in())
          splits.push_back(count);
      }
    }
  }

  // Chooses the parallel splits from `dim` on. `macs` are the busiest tile's
  // with the splits so far, and `tiles` are left to share them.
  void Split(size_t dim, int64_t tiles, double macs) {
    if (dim == splits_.size()) return Serialise();
    const auto size = static_cast<double>(problem_.sizes[dim]);
    for (const int64_t count : splits_[dim]) {
      if (count > tiles) continue;
      const double part = std::min<double>(
          size, static_cast<double>(CeilDiv(grains_[dim], count) *
                                    plan_.grains[dim]));
      // No more tiles can help than the later dimensions have grains.
      int64_t usable = 1;
      for (size_t later = dim + 1; later < grains_.size(); ++later) {
        usable = std::min(usable * grains_[later], tiles / count);
      }
      const double left = macs / size * part;
      if (Beaten(model_.LeastCycles(left / static_cast<double>(usable))))
        continue;
      plan_.parallel[dim] = count;
      Split(dim + 1, tiles / count, left);
    }
    plan_.parallel[dim] = 1;
  }

 private:
  bool Beaten(int64_t cycles) const {
    return best_.excess == 0 && cycles >= best_.cycles;
  }

  // Halves the step that frees the most bytes for its cycles, until the plan
  // fits.
  void Serialise() {
    ConvCost cost = model_.Of(plan_);
    while (!Beaten(cost.cycles) && cost.bytes > budget_ &&
           Product(plan_.serial) < kMaxSerialSteps) {
      int chosen = -1;
      double best_gain = 0;
      ConvCost chosen_cost;
      for (int dim = 0; dim < std::ssize(grains_); ++dim) {
        // Even the smallest part must have a grain for every step.
        if (2 * plan_.serial[dim] > grains_[dim] / plan_.parallel[dim])
          continue;
        plan_.serial[dim] *= 2;
        const ConvCost halved = model_.Of(plan_);
        plan_.serial[dim] /= 2;
        const double gain =
            static_cast<double>(cost.bytes - std::max(halved.bytes, budget_)) /
            static_cast<double>(
                std::max<int64_t>(1, halved.cycles - cost.cycles));
        if (gain > best_gain)
          std::tie(chosen, best_gain, chosen_cost) =
              std::tuple(dim, gain, halved);
      }
      if (chosen < 0) break;
      plan_.serial[chosen] *= 2;
      cost = chosen_cost;
    }
    const int64_t excess = std::max<int64_t>(0, cost.bytes - budget_);
    if (std::pair(excess, cost.cycles) <
        std::pair(best_.excess, best_.cycles)) {
      best_ = {plan_, excess, cost.cycles};
    }
    std::ranges::fill(plan_.serial, 1);
  }

  const ConvProblem& problem_;
  ConvCostModel model_;
  int64_t budget_;
  ConvPlan plan_;
  Best& best_;
  Dims grains_;  // How many each dimension has.
  std::vector<std::vector<int64_t>> splits_;
};

}  // namespace

std::vector<ConvPlan> UnsplitPlans(const Target& target,
                                   const ConvProblem& problem) {
  const Dims ones(problem.sizes.size(), 1);
  std::vector<ConvPlan> plans;
  const MatrixMode* mode =
      FindMatrixMode(target, problem.types.input, problem.types.partials);
  if (mode != nullptr && problem.sizes[problem.in()] == 1 &&
      problem.sizes[problem.out()] == 1) {
    plans.push_back({ConvMethod::kDepthwise, ones, ones, ones});
    plans.back().grains[problem.group()] = target.depthwise_macs_per_cycle();
  }
  if (mode != nullptr) {
    plans.push_back({ConvMethod::kMatrix, ones, ones, ones});
    plans.back().grains[problem.in()] = mode->block_in();
    plans.back().grains[problem.out()] = mode->block_out();
  }
  plans.push_back({ConvMethod::kDot, ones, ones, ones});
  return plans;
}

ConvPlan PlanConv(const Target& target, const ConvProblem& problem,
                  int64_t budget) {
  double macs = 1;
  for (const int64_t size : problem.sizes) macs *= static_cast<double>(size);
  Best best;
  for (ConvPlan& unsplit : UnsplitPlans(target, problem)) {
    Search(target, problem, budget, std::move(unsplit), best)
        .Split(0, target.tiles(), macs);
  }
  return best.plan;
}

}  // namespace tilewright
