// Builds the loop of a plan.

#pragma once

#include <map>

#include "absl/functional/any_invocable.h"
#include "transforms/slicing/loop_plan.h"

namespace tilewright::slicing {

// Gives the new graph's counterparts of an old graph's values, copying views
// and constants when they are first asked for.
class Counterparts {
 public:
  enum Place : uint8_t {
    kAsItLies,
    kOffTiles,
    kInBody,  // As it lies, unless its op moves into loops.
  };
  using OfRoot = absl::AnyInvocable<Value(ValueId, Place)>;

  Counterparts(const Graph& graph, Builder& builder, OfRoot of_root)
      : graph_(graph), builder_(builder), of_root_(std::move(of_root)) {}

  Builder& builder() const { return builder_; }
  Value Of(ValueId value, Place place = kAsItLies);

 private:
  const Graph& graph_;
  Builder& builder_;
  OfRoot of_root_;
  std::map<std::pair<ValueId, Place>, Value> known_;
};

// Adds the loop, and gives the results of its sinks. Sliced results are stored
// into their `destinations`, or else into new tensors in remote memory.
std::map<ValueId, Value> AddSliceLoop(
    const Analysis& analysis, const LoopPlan& plan, Counterparts& outer,
    const std::map<ValueId, Value>& destinations);

}  // namespace tilewright::slicing
