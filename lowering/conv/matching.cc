#include "lowering/conv/matching.h"

#include <algorithm>
#include <numeric>

#include "lowering/layout/partition.h"

namespace tilewright {

std::optional<std::pair<ConvPlan, int64_t>> MatchPlan(
    const ConvProblem& problem, ConvPlan unsplit, Port port,
    const Layout& home) {
  if (port == kInput &&
      Product(DimSpan(problem.sizes).subspan(problem.kernel(0))) > 1) {
    return std::nullopt;  // It needs halos.
  }
  ConvPlan plan = std::move(unsplit);
  const Dims dims = problem.DimsOf(port);
  Dims strides(problem.dims(), kMaxElements);
  int64_t first_tile = home.replicas[0];
  for (int axis = 0; axis < home.rank(); ++axis) {
    const Parts& parts = home.axes[axis];
    const int64_t dim = dims[axis];
    first_tile += parts[0].tile;
    if (parts.size() == 1) continue;
    plan.parallel[dim] = std::ssize(parts);
    plan.grains[dim] = 0;
    for (const Part& part : parts)
      plan.grains[dim] = std::gcd(plan.grains[dim], part.begin);
    strides[dim] = parts[1].tile - parts[0].tile;
    if (parts != Cut({0, problem.sizes[dim], parts[0].tile}, plan.parallel[dim],
                     plan.grains[dim], strides[dim])) {
      return std::nullopt;
    }
  }
  std::ranges::stable_sort(plan.tile_order, {},
                           [&](int64_t dim) { return strides[dim]; });
  int64_t stride = 1;
  for (const int64_t dim : plan.tile_order) {
    if (plan.parallel[dim] > 1 && strides[dim] != stride) return std::nullopt;
    stride *= plan.parallel[dim];
  }
  return std::pair(std::move(plan), first_tile);
}

}  // namespace tilewright
