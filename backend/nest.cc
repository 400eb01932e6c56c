#include "backend/nest.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tilewright {

void Simplify(Nest& nest) {
  // The order is total, so it doesn't matter that the sort isn't stable.
  std::ranges::sort(nest, std::greater(), [](const Loop& loop) {
    return std::tuple(std::abs(loop.to), loop.from, loop.count, loop.to);
  });
  size_t kept = 0;
  for (const Loop loop : nest) {
    if (loop.count == 1) continue;
    if (kept > 0 && nest[kept - 1].from == loop.from * loop.count &&
        nest[kept - 1].to == loop.to * loop.count) {
      nest[kept - 1] = {nest[kept - 1].count * loop.count, loop.from, loop.to};
    } else {
      nest[kept++] = loop;
    }
  }
  nest.resize(kept);
  if (kept == 0) nest.push_back({1, 1, 1});
}

}  // namespace tilewright
