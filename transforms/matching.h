// Questions that passes ask about the graph that they are building. Pointers
// and references into it last until the next op is added.

#pragma once

#include "absl/types/span.h"
#include "ir/builder.h"

namespace tilewright {

// Whether a constant of this type costs next to nothing to copy or compare.
inline bool IsSmall(const TensorType& type) { return type.elements() <= 1024; }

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

// What `x` is a broadcast of, or else `x`.
Value Unbroadcast(Value x);

// Values of one shape, less the axes along which all of them are broadcast.
Values WithoutCommonBroadcast(absl::Span<const Value> values);

}  // namespace tilewright
