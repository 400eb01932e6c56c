#include "lowering/transfers/staging.h"

#include <algorithm>

#include "backend/program/program.h"
#include "lowering/layout/partition.h"
#include "support/arithmetic.h"

namespace tilewright {

Staged Stage(const TensorType& type, int64_t tiles,
             const std::optional<Permutation>& order) {
  constexpr int64_t kMinElements = 16;
  const Layout layout = Refine(
      Unsplit(type.shape, order.value_or(Permutation::Identity(type.rank()))),
      tiles, kMinElements);
  const int64_t block = Product(layout.LargestBlock());
  const int64_t even = std::max(type.elements() / tiles, 8 * kMinElements);
  if (type.rank() > 1 && layout.order.IsIdentity() && block > even + even / 8)
    return Stage({type.dtype, {type.elements()}}, tiles);
  return {type, layout, RoundUp(PackedBytes(type.dtype, block), kAlignment)};
}

}  // namespace tilewright
