// A region is a strided set of a tensor's elements, each paired with its place
// in a destination block. Expanding an exchange starts with one region for each
// block, and maps it back through each view to the source buffers, splitting it
// only where it must.

#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "ir/shape.h"

namespace tilewright {

struct Region {
  // One loop over the region's elements.
  struct Sweep {
    int64_t count;  // At least two.
    int64_t axis;   // Which coordinate it moves, or kNoAxis to repeat one.
    int64_t step;   // Positive.
    int64_t to;     // The stride in the destination.
  };
  static constexpr int64_t kNoAxis = -1;

  // Returns the region that copies all of `box` to a block with these strides.
  static Region Of(const Box& box, const Dims& strides);

  // The greatest coordinate along `axis`. The least is the origin's.
  int64_t Last(int64_t axis) const;

  Dims origin;
  int64_t to = 0;  // Where the element at the origin goes.
  absl::InlinedVector<Sweep, 6> sweeps;
};

using RegionSink = absl::FunctionRef<void(const Region&)>;

// Emits the elements whose coordinate along `axis` is in [begin, end).
void Clip(const Region& region, int64_t axis, int64_t begin, int64_t end,
          RegionSink emit);

// Emits every element, with its coordinate c along `axis` turned into c / size
// there and c % size along `inner`, which no sweep may be moving yet.
void Unflatten(Region region, int64_t axis, int64_t size, int64_t inner,
               RegionSink emit);

}  // namespace tilewright
