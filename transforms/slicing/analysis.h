// The facts about one graph by which its slice loops are planned.

#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/footprint.h"
#include "transforms/slicing/dimensions.h"  // IWYU pragma: export
#include "transforms/slicing/limits.h"      // IWYU pragma: export

namespace tilewright::slicing {

class Analysis {
 public:
  Analysis(const Graph& graph, const Limits& limits);

  const Graph& graph() const { return graph_; }
  const Limits& limits() const { return limits_; }
  const Footprint& footprint() const { return footprint_; }

  bool IsLarge(ValueId value) const {
    return BytesToRead(graph_, value) >= limits_.large;
  }
  bool NeedsSlicing(const Op& op) const { return needs_slicing_[op.id]; }
  // Whether a loop should compute the op's slices again rather than load them,
  // as with attention's scores, which are far larger than what they come from.
  bool IsVirtual(const Op& op) const { return again_[op.id].has_value(); }
  // Whether it is virtual, and far larger than what it comes from.
  bool Expands(const Op& op) const {
    const std::optional<Again>& again = again_[op.id];
    return again && again->expands;
  }
  double CyclesToComputeAgain(const Op& op) const {
    const std::optional<Again>& again = again_[op.id];
    return again ? again->cycles : 0;
  }

  // Whether a loop that reads all of the op's result in each trip has the op in
  // its body, for inner loops to slice, so that the result is never stored.
  bool MovesIntoLoops(const Op& op) const {
    return IsVirtual(op) && IsLarge(op.results[0]) &&
           (Expands(op) || op.Is<op::Iota>() || op.Is<op::Load>());
  }
  // The roots that a loop is given so that it can read `value` in that way.
  ValueIds SourcesOf(ValueId value, const Use& use) const;

  const std::vector<Dimension>& DimensionsOf(const Op& op) const;
  // The dimension that cuts the op's results along `axis`, or null.
  const Dimension* Along(const Op& op, int64_t axis) const;

 private:
  // Of an op, with all the virtual ops that it reads.
  struct Again {
    double cycles = 0;
    bool expands = false;
    std::vector<OpId> ops;
  };
  std::optional<Again> Weigh(const Op& op,
                             const IdVector<ValueId, bool>& overwritten) const;

  const Graph& graph_;
  const Limits& limits_;
  const Footprint footprint_;
  IdVector<OpId, bool> needs_slicing_;
  IdVector<OpId, std::optional<Again>> again_;
  mutable std::map<OpId, std::vector<Dimension>> dimensions_;
};

}  // namespace tilewright::slicing
