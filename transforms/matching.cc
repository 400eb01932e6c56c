#include "transforms/matching.h"

#include "ir/compose.h"

namespace tilewright {

Values SourcesOf(Value x) {
  Values sources;
  for (const ValueId id : ProducerOf(x).operands) {
    sources.emplace_back(&x.builder(), id);
  }
  return sources;
}

Value Unbroadcast(Value x) {
  return MadeBy<op::Broadcast>(x) != nullptr ? SourcesOf(x).front() : x;
}

Values WithoutCommonBroadcast(absl::Span<const Value> values) {
  Dims shape;
  for (const Value value : values) {
    shape = BroadcastShapes(shape, Unbroadcast(value).shape()).value();
  }
  Values smaller;
  for (const Value value : values) {
    smaller.push_back(value.shape() == shape
                          ? value
                          : BroadcastTo(Unbroadcast(value), shape));
  }
  return smaller;
}

}  // namespace tilewright
