// Chooses the region that ends in an op, and how thick its slices are.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "transforms/slicing/region.h"           // IWYU pragma: export
#include "transforms/slicing/running_softmax.h"  // IWYU pragma: export

namespace tilewright::slicing {

// The positions of a node's first slice, with the halos that its readers need.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};

// What the positions `span` of a dimension read of an operand.
inline Span SpanOf(const Use& use, Span span) {
  return {span.begin * use.scale + use.offset,
          (span.end - 1) * use.scale + use.offset + use.span};
}

struct LoopPlan {
  Region region;
  std::optional<RunningSoftmax> softmax;
  int64_t step = 1;  // Along the dimension of the region's last op.
  int64_t count = 0;
  std::vector<Span> spans;  // By node.
  bool nests = false;  // Whether the body will need slice loops of its own.
};

// The roots that a plan's loop, and the epilogues after it, read.
std::vector<ValueId> ReadsOf(const Analysis& analysis, const Region& region);

// Gives none if the op can't be cut.
std::optional<LoopPlan> PlanLoop(const Analysis& analysis,
                                 const Placement& placement, const Op& last);

}  // namespace tilewright::slicing
