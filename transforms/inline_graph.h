// Copies a whole graph into one that is being built.

#pragma once

#include "absl/types/span.h"
#include "ir/builder.h"  // IWYU pragma: export

namespace tilewright {

// Copies the ops of `graph`, with their origins and with `inputs` in place of
// its own. Gives its outputs, which are placeholders if the builder has failed.
Values InlineGraph(Builder& builder, const Graph& graph,
                   absl::Span<const Value> inputs);

}  // namespace tilewright
