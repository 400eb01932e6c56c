// A region is the ops that run together in one loop over slices, so that the
// tensors between them are never whole. It grows backwards from its last op.

#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "transforms/slicing/analysis.h"  // IWYU pragma: export

namespace tilewright::slicing {

// How many positions something advances in a trip, for each that the region's
// last op does. Before a conv of stride 2 it is 2.
struct Rate {
  int64_t over = 1;
  int64_t under = 1;
  bool operator==(const Rate&) const = default;

  Rate Times(int64_t factor, int64_t divisor = 1) const {
    const int64_t common = std::gcd(over * factor, under * divisor);
    return {over * factor / common, under * divisor / common};
  }
  int64_t Of(int64_t step) const { return step / under * over; }
};

// One op's slices. An op that is read along two axes has two nodes.
struct Node {
  const Op* op = nullptr;
  ValueId value;  // The result that it slices. A sort's node slices both.
  const Dimension* dimension = nullptr;  // Null if the slices are loaded.
  // Of the results, or -1 if the dimension is not parallel.
  int64_t axis = -1;
  Rate rate;           // Along `axis`, or else along the dimension.
  int64_t offset = 0;  // About where the first slice starts.
  // By operand: the node that gives its slices, or -1.
  std::vector<int> inputs;
  bool is_sink = false;     // Whether the loop gives the op's whole result.
  bool is_running = false;  // Whether trips read the sum so far.

  Rate RateOfDimension() const { return rate.Times(1, dimension->unit); }
};

struct Region {
  std::vector<Node> nodes;  // Each after those that it reads.
  // The ops whose place the loop takes. Its other ops run again.
  std::vector<OpId> members;
  // Small maps of running sums, which each trip computes too.
  std::vector<OpId> followers;
  // Ops that stood between the members, and must follow the loop. The last is
  // first.
  std::vector<OpId> after;
};

// What the ops that have been placed, from the graph's end backwards, leave.
struct Placement {
  IdVector<OpId, bool> is_placed;
  IdVector<ValueId, bool> is_wanted;  // Whether they read a root.
};

struct Growth {
  OpId first;                // No earlier op becomes a member.
  bool recomputes = true;    // Whether to take in virtual ops.
  bool has_running = false;  // Whether trips may read sums that are unfinished.
};

// Gives none if `has_running` finds no such sum.
std::optional<Region> Grow(const Analysis& analysis, const Placement& placement,
                           const Op& last, const Dimension& dimension,
                           const Growth& growth);

}  // namespace tilewright::slicing
