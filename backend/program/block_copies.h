// The last part of expanding an exchange into copies: splits a region of a
// source buffer at its block boundaries. A model has millions of these copies,
// so each must be cheap.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "backend/program/nest.h"  // IWYU pragma: export
#include "backend/program/program.h"
#include "backend/program/region.h"

namespace tilewright {

// A strided copy from one block of a buffer to a destination block. Offsets are
// in elements, within the blocks.
struct Copy {
  BufferId buffer;  // Not valid where the copy writes `fill` instead.
  int64_t block = 0;
  int64_t tile = 0;
  const Scalar* fill = nullptr;
  int64_t from = 0;
  int64_t to = 0;
  Nest nest;  // Simplified.
};

using CopySink = absl::FunctionRef<void(const Copy&)>;

// Emits a copy for each block of the buffer that the region touches.
void CopiesFrom(const Program& program, BufferId id, const Region& region,
                CopySink emit);

// Writes `value`, which must outlive the copy, to all of the region.
Copy FillOf(const Scalar& value, const Region& region);

}  // namespace tilewright
