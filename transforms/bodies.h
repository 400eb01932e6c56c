// Copies the bodies of ifs and loops, and changes what they take and give. Here
// a default-constructed Value stands for one that was dropped.

#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"

namespace tilewright {

// Fills `builder` with a new form of the op's body number `which`, and gives
// the outputs. `args` has an entry for each input of the old `body`.
using CopyBody = absl::FunctionRef<Values(Builder& builder, int which,
                                          const Graph& body, Values args)>;

// Adds an if or a loop like `op`, without the dropped `operands` and the
// results that are not `kept`. A loop keeps a carried value as both, or as
// neither.
Values AddTrimmed(Builder& builder, const Op& op, const Values& operands,
                  const std::vector<bool>& kept, CopyBody copy);

// The position among the op's operands of its body's first input. An if's
// condition is no input, but a loop's becomes the iteration number.
inline int FirstInputOperand(const Op& op) { return op.Is<op::If>() ? 1 : 0; }
// The position among the body's outputs of the op's first result.
inline int FirstResultOutput(const Op& op) { return op.Is<op::If>() ? 0 : 1; }
// How many operands after the condition change from one trip to the next.
inline int CarriedCount(const Op& op) {
  return op.Is<op::If>() ? 0 : static_cast<int>(op.results.size());
}
inline bool HasBodies(const Op& op) {
  return op.Is<op::If>() || op.Is<op::Loop>();
}

}  // namespace tilewright
