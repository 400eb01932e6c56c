// Pattern-matching helpers, with which a pass inspects the graph that it is
// building. Pointers and references into it last until the next op is added.

#pragma once

#include "absl/types/span.h"
#include "ir/builder.h"

namespace tilewright {

inline const Op& ProducerOf(Value x) {
  return x.builder().graph().producer(x.id());
}

// The attributes of the op that makes `x` if it is a T, else null.
template <typename T>
const T* MadeBy(Value x) {
  return x.id().valid() ? ProducerOf(x).As<T>() : nullptr;
}

// The operands of the op that makes `x`.
Values SourcesOf(Value x);

// Returns the broadcast's operand if `x` is a broadcast, or else `x`.
Value Unbroadcast(Value x);

// Shrinks values of one shape to size 1 on the axes where all are broadcast.
// Broadcasts of [1,8] and [1,1] to [4,8] both come back as [1,8].
Values WithoutCommonBroadcast(absl::Span<const Value> values);

}  // namespace tilewright
