#include "backend/program/nest.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tilewright {

void Simplify(Nest& nest) {
  // The order is total, so it doesn't matter that the sort isn't stable.
  std::ranges::sort(nest, std::greater(), [](const Loop& loop) {
    return std::tuple(std::abs(loop.to), loop.from, loop.count, loop.to);
  });
  Nest merged;
  for (const Loop& loop : nest) AppendLoop(merged, loop);
  if (merged.empty()) merged.push_back({1, 1, 1});
  nest = std::move(merged);
}

}  // namespace tilewright
