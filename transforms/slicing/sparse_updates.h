// An embedding's gradient is zero but for the rows that the batch took. Where
// the optimizer leaves a weight with no gradient as it is, as plain SGD does,
// this pass updates only those rows, in place. Momentum, Adam and weight decay
// change every row, so they keep the whole gradient.

#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright::slicing {

// For tables of at least `large` bytes, in the graph and its loops. The first
// `carried` outputs overwrite as many inputs.
absl::StatusOr<Graph> UpdateOnlyRows(const Graph& graph, int64_t carried,
                                     int64_t large);

}  // namespace tilewright::slicing
