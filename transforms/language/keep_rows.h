// Has a decoder compute the logits of only some tokens. A prompt needs those of
// its last alone, and the output matrix is often the model's largest.

#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

// The output becomes [count, vocabulary]. If that is not all of its rows, the
// graph takes one more input, an i64 scalar with the first row to keep.
absl::StatusOr<Graph> KeepRows(const Graph& graph, int64_t count);

}  // namespace tilewright
