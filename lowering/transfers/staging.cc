#include "lowering/transfers/staging.h"

#include "backend/program/program.h"
#include "lowering/layout/partition.h"
#include "support/arithmetic.h"

namespace tilewright {

Layout StagedLayout(const Dims& shape, const Permutation& order,
                    int64_t tiles) {
  constexpr int64_t kMinElements = 16;
  return Refine(Unsplit(shape, order), tiles, kMinElements);
}

int64_t StagedBytes(const Layout& layout, DType dtype) {
  return RoundUp(Product(layout.LargestBlock()) * BytesOf(dtype), kAlignment);
}

}  // namespace tilewright
