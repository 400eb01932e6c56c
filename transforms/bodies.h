// Helpers for passes that rewrite the bodies (subgraphs) of ifs and loops, and
// drop some of their operands or results. Here a default-constructed Value
// stands for one that was dropped.

#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"

namespace tilewright {

// Builds the new version of the op's body number `which` in `builder`, and
// returns its outputs. `args` has an entry for each input of the old `body`.
using CopyBody = absl::FunctionRef<Values(Builder& builder, int which,
                                          const Graph& body, Values args)>;

// Adds an if or a loop like `op`, without the dropped `operands` and the
// results that are not `kept`. A loop keeps a carried value as both, or as
// neither.
Values AddTrimmed(Builder& builder, const Op& op, const Values& operands,
                  const std::vector<bool>& kept, CopyBody copy);

// The index of the operand that matches the body's first input. An if doesn't
// pass its condition in; in a loop, that slot holds the iteration number.
inline int FirstInputOperand(const Op& op) { return op.Is<op::If>() ? 1 : 0; }
// The index of the body output that becomes the op's first result. A loop's
// body returns its condition first.
inline int FirstResultOutput(const Op& op) { return op.Is<op::If>() ? 0 : 1; }
// The number of loop-carried values, which follow the condition. 0 for an if.
inline int CarriedCount(const Op& op) {
  return op.Is<op::If>() ? 0 : static_cast<int>(op.results.size());
}

}  // namespace tilewright
