// Loop nests that walk a source and a destination array together, as a strided
// copy does.

#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "support/fields.h"

namespace tilewright {

struct Loop {
  int64_t count = 1;
  int64_t from = 0;  // The strides, in elements.
  int64_t to = 0;
  TW_FIELDS(Loop, count, from, to)
};

// Outermost first.
using Nest = absl::InlinedVector<Loop, 4>;

// Adds an innermost loop, or merges it with the one that it continues.
inline void AppendLoop(Nest& nest, const Loop& loop) {
  if (loop.count == 1) return;
  if (!nest.empty() && nest.back().from == loop.from * loop.count &&
      nest.back().to == loop.to * loop.count) {
    nest.back() = {nest.back().count * loop.count, loop.from, loop.to};
  } else {
    nest.push_back(loop);
  }
}

// Rewrites `nest` to visit the same pairs of offsets in as few loops as it can,
// but at least one, with the smallest `to` stride innermost.
void Simplify(Nest& nest);

// Calls row(from, to) with the offsets at which each run of the innermost loop
// starts.
template <typename Row>
void ForEachRow(absl::Span<const Loop> nest, int64_t from, int64_t to,
                const Row& row) {
  if (nest.size() == 1) return row(from, to);
  const Loop outer = nest.front();
  for (int64_t i = 0; i < outer.count;
       ++i, from += outer.from, to += outer.to) {
    if (nest.size() == 2) {
      row(from, to);
    } else {
      ForEachRow(nest.subspan(1), from, to, row);
    }
  }
}

}  // namespace tilewright
