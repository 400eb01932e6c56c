#include "lowering/conv/planner.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "backend/machine/machine_model.h"
#include "backend/target.h"
#include "lowering/conv/cost.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Bounds on a search whose fast plans don't fit. Small problems reach none.
constexpr size_t kMaxOversized = 96;
constexpr int64_t kMaxSerialTrials = 50000;
constexpr int64_t kMaxHopelessPlans = 20000;
// How many plans are tried in a pipeline, and the share of the cycles that more
// steps must save.
constexpr size_t kMaxPipelined = 8;
constexpr int64_t kWorthMoreSteps = 64;

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

struct Best {
  std::optional<ConvPlan> plan;
  int64_t cycles = kNever;  // With no plan, what one must beat.
};

// For one form and one vertex.
class Search {
 public:
  Search(const Target& target, const Restated& restated, int64_t budget,
         ConvPlan unsplit, Best& best)
      : problem_(restated.problem),
        model_(target, restated, unsplit),
        tiles_(target.tiles()),
        overlaps_(MachineModel(target).OverlapsExchange()),
        most_kept_(overlaps_ ? kMaxPipelined : kMaxOversized),
        budget_(budget),
        plan_(std::move(unsplit)),
        best_(best),
        orders_(TileOrders(problem_)) {
    for (int dim = 0; dim < problem_.dims(); ++dim) {
      const int64_t grains =
          grains_.emplace_back(CeilDiv(problem_.sizes[dim], plan_.grains[dim]));
      // Of the splits that give one size of part, more tiles help only if they
      // make an even number, so that neighbours can share a multicast, or if
      // they are summed over, since they then share the reduction.
      std::vector<int64_t>& splits = splits_.emplace_back();
      for (int64_t count = 1; count <= std::min(grains, tiles_); ++count) {
        const int64_t fewest = CeilDiv(grains, CeilDiv(grains, count));
        const bool pairs = count == fewest + 1 && count % 2 == 0;
        if (count == fewest || pairs || dim >= problem_.in())
          splits.push_back(count);
      }
    }
  }

  void Run() {
    Split(0, tiles_);
    // Serial splits can't beat a plan's key, so the best keys are tried first.
    for (auto& [cycles, plan] : oversized_) {
      if (cycles >= best_.cycles) break;
      plan_ = std::move(plan);
      overlaps_ ? Pipeline() : Serialise(0, 1);
    }
  }

 private:
  int64_t Bound() const {
    return oversized_.size() < most_kept_
               ? best_.cycles
               : std::min(best_.cycles, oversized_.rbegin()->first);
  }

  // Chooses the parallel splits from `dim` on, with `tiles` left to share.
  void Split(int dim, int64_t tiles) {
    while (dim < problem_.dims() && grains_[dim] == 1) ++dim;
    if (dim == problem_.dims()) return Offer();
    int64_t later = 1;  // No more tiles can help than there are grains.
    for (int next = dim + 1; next < problem_.dims(); ++next)
      later = std::min(later * grains_[next], tiles);
    // The most promising go first, which tightens the bound soonest.
    std::vector<std::pair<int64_t, int64_t>> options;
    const bool may_split =
        dim < problem_.in() || model_.LeastBytesToCombine(plan_) <= budget_;
    // Most counts give the same part as the last. Their bound is then no lower,
    // and with as many tiles left it is the same.
    int64_t last_part = 0;
    int64_t last_left = 0;
    int64_t last_least = 0;
    for (const int64_t count : splits_[dim]) {
      if (count > (may_split ? tiles : 1)) break;
      plan_.parallel[dim] = count;
      const int64_t part = CeilDiv(grains_[dim], count);
      const int64_t left = std::min(later, tiles / count);
      if (part != last_part || (left != last_left && last_least < Bound()))
        last_least = model_.LeastCycles(plan_, dim + 1, left);
      last_part = part;
      last_left = left;
      if (last_least < Bound()) options.emplace_back(last_least, count);
    }
    std::ranges::sort(options);
    for (const auto [least, count] : options) {
      if (least >= Bound() || hopeless_ > kMaxHopelessPlans) break;
      plan_.parallel[dim] = count;
      Split(dim + 1, tiles / count);
    }
    plan_.parallel[dim] = 1;
  }

  void Offer() {
    const int64_t rows =
        Product(DimSpan(plan_.parallel).first(problem_.group()));
    const int64_t outs = plan_.parallel[problem_.out()];
    const std::array<bool, 2> helps = {outs % 2 == 0 || rows % 2 == 1,
                                       rows % 2 == 0};
    for (const Port shared : kOperands) {
      if (!helps[shared]) continue;
      plan_.tile_order = orders_[shared];
      const ConvCost cost = model_.Of(plan_);
      const int64_t least = cost.total() - cost.hideable_cycles;
      if (least >= Bound()) continue;
      const bool fits = cost.bytes <= budget_;
      if (fits && cost.total() < best_.cycles) best_ = {plan_, cost.total()};
      if (fits && cost.hideable_cycles == 0) continue;
      if (cost.fixed_bytes < budget_) {
        oversized_.emplace(least, plan_);
        if (oversized_.size() > most_kept_)
          oversized_.erase(std::prev(oversized_.end()));
      } else if (Bound() == kNever) {
        ++hopeless_;
      }
    }
  }

  // Adds serial splits from `dim` on, to a plan that doesn't fit yet.
  void Serialise(int first, int64_t steps) {
    for (int dim = first; dim < problem_.dims(); ++dim) {
      // Even the smallest part must have a grain for every step.
      const int64_t most =
          std::min(grains_[dim] / plan_.parallel[dim], kMaxSerialSteps / steps);
      int64_t& count = plan_.serial[dim];
      Dims too_few;
      for (count = 2; count <= most && trials_ < kMaxSerialTrials;
           count += std::max<int64_t>(1, count / 4)) {
        ++trials_;
        const ConvCost cost = model_.Of(plan_);
        // Rounding makes the cycles rise only roughly with the count.
        if (cost.total() - cost.total() / 16 >= best_.cycles) break;
        if (cost.total() >= best_.cycles) continue;
        if (cost.bytes <= budget_) {
          best_ = {plan_, cost.total()};
        } else {
          too_few.push_back(count);
        }
      }
      // The leanest go first, since they find some plan that fits soonest.
      for (const int64_t one : std::views::reverse(too_few)) {
        count = one;
        Serialise(dim + 1, steps * one);
      }
      count = 1;
    }
  }

  // Doubles the steps along `dim`, as far as the plan allows.
  bool Double(int dim) {
    int64_t& count = plan_.serial[dim];
    const int64_t most =
        std::min(grains_[dim] / plan_.parallel[dim],
                 kMaxSerialSteps / (Product(plan_.serial) / count));
    return std::exchange(count, std::min(2 * count, most)) < most;
  }

  // Where exchanges overlap with compute, more steps both save memory and hide
  // more of the exchange. So it tries each number of steps along the sum.
  void Pipeline() {
    do {
      const Dims summed = plan_.serial;
      SplitOutput();
      plan_.serial = summed;
    } while (Double(problem_.in()));
  }

  // Keeps doubling the steps along whichever other dimension helps most.
  void SplitOutput() {
    auto rank = [&](const ConvCost& cost) {
      return static_cast<double>(cost.total()) *
             static_cast<double>(std::max({cost.bytes, budget_, int64_t{1}}));
    };
    for (ConvCost now = model_.Of(plan_);
         now.total() - now.hideable_cycles < best_.cycles;) {
      const bool fits = now.bytes <= budget_;
      if (fits && now.total() + now.total() / kWorthMoreSteps < best_.cycles)
        best_ = {plan_, now.total()};
      std::optional<std::pair<ConvCost, Dims>> next;
      for (int dim = 0; dim < problem_.dims(); ++dim) {
        const int64_t before = plan_.serial[dim];
        if (dim != problem_.in() && Double(dim)) {
          const ConvCost cost = model_.Of(plan_);
          if ((fits ? cost.total() < now.total() : cost.bytes < now.bytes) &&
              (!next || rank(cost) < rank(next->first)))
            next = {cost, plan_.serial};
        }
        plan_.serial[dim] = before;
      }
      if (!next) return;
      std::tie(now, plan_.serial) = *next;
    }
  }

  const ConvProblem& problem_;
  ConvCostModel model_;
  int64_t tiles_;
  bool overlaps_;
  size_t most_kept_;
  int64_t budget_;
  ConvPlan plan_;
  Best& best_;
  std::array<Dims, 2> orders_;
  Dims grains_;  // How many each dimension has.
  std::vector<std::vector<int64_t>> splits_;
  // The best plans that serial splits can make fit or make faster, by the least
  // cycles that they might then take.
  std::multimap<int64_t, ConvPlan> oversized_;
  int64_t trials_ = 0;
  int64_t hopeless_ = 0;
};

}  // namespace

std::array<Dims, 2> TileOrders(const ConvProblem& p) {
  Dims rows = Range(0, p.group());
  std::ranges::reverse(rows);
  const Dims rest = Join({Range(p.in(), p.dims()), {p.group()}});
  return {Join({{p.out()}, rows, rest}), Join({rows, {p.out()}, rest})};
}

std::vector<ConvPlan> UnsplitPlans(const Target& target,
                                   const Restated& restated) {
  const ConvProblem& p = restated.problem;
  const Dims ones(p.sizes.size(), 1);
  std::vector<ConvPlan> plans;
  auto add = [&](ConvMethod method) -> ConvPlan& {
    return plans.emplace_back(restated.form, method, 1, ones, ones, ones,
                              TileOrders(p)[0]);
  };
  const int64_t in = p.sizes[p.in()];
  const int64_t out = p.sizes[p.out()];
  const int64_t vector =
      std::max<int64_t>(1, target.vector_bytes() / BytesOf(p.types.input));
  if (const MatrixMode* mode =
          MatrixUseOf(target, p.types.input, p.types.partials, p.unpack).mode) {
    if (in == 1 && out == 1) {
      add(ConvMethod::kDepthwise).grains[p.group()] =
          target.depthwise_macs_per_cycle();
    }
    const int64_t merged = std::min(
        {mode->block_in() / in, mode->block_out() / out, p.sizes[p.group()]});
    if (merged > 1) {
      ConvPlan& plan = add(ConvMethod::kMatrix);
      plan.merged_groups = plan.grains[p.group()] = merged;
      plan.grains[p.in()] = in;
      plan.grains[p.out()] = out;
    }
    ConvPlan& plan = add(ConvMethod::kMatrix);
    plan.grains[p.in()] = mode->block_in();
    plan.grains[p.out()] = mode->block_out();
  }
  if (Product(DimSpan(p.sizes).subspan(p.in())) == 1)
    add(ConvMethod::kOuter).grains[p.out()] = vector;
  ConvPlan& dot = add(ConvMethod::kDot);
  dot.grains[p.in()] = vector;
  // Each piece of a block would stream the block's exponent again.
  if (p.remote[kWeights] && p.unpack.weights &&
      IsBlockFloat(p.unpack.weights->block_format().value_or(Packing::kInt8)))
    dot.grains[p.out()] = kBlockFloatGroup;
  return plans;
}

std::vector<ConvPlan> PlanConv(const Target& target, const ConvProblem& problem,
                               int64_t budget,
                               const std::optional<ConvPlan>& only) {
  // What neighbours can add to a layer is about a rearrangement or two.
  auto near = [&](int64_t cycles) {
    return cycles == kNever
               ? kNever
               : cycles + cycles / 4 + 2 * MachineModel(target).SyncCycles();
  };
  std::vector<Best> found;
  int64_t least = kNever;
  constexpr int64_t kLeastStep = 1024;
  for (; found.empty(); budget += std::max(budget, kLeastStep)) {
    for (const ConvForm& form : FormsOf(problem)) {
      const Restated restated = Restate(problem, form);
      Best best{.cycles = near(least)};
      for (ConvPlan& unsplit : UnsplitPlans(target, restated)) {
        if (!only || unsplit == *only)
          Search(target, restated, budget, std::move(unsplit), best).Run();
      }
      if (!best.plan) continue;
      least = std::min(least, best.cycles);
      found.push_back(std::move(best));
    }
  }
  std::ranges::stable_sort(found, {}, &Best::cycles);
  std::vector<ConvPlan> plans;
  for (Best& best : found) {
    if (best.plan && best.cycles < near(least) + 1)
      plans.push_back(*std::move(best.plan));
  }
  return plans;
}

}  // namespace tilewright
