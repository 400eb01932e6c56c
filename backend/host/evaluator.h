// Evaluates a graph on whole tensors, in the plainest way. It is the reference
// for the simulator, and shares no kernel with it. Sums are taken in double.

#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

class Fabric;

// `fabric` joins it to the other replicas, which are evaluated meanwhile.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Graph& graph,
                                             absl::Span<const Tensor> inputs,
                                             Fabric* fabric = nullptr);

// Told of each op once it has run, also of those in loops and branches.
using Watcher =
    absl::FunctionRef<void(const Op&, absl::Span<const Tensor> operands,
                           absl::Span<const Tensor> results)>;
absl::StatusOr<std::vector<Tensor>> EvaluateWatching(
    const Graph& graph, absl::Span<const Tensor> inputs, Watcher watcher);

// One op of `graph`, other than an input. An error names the op's origin.
absl::StatusOr<std::vector<Tensor>> EvaluateOp(
    const Graph& graph, const Op& op, absl::Span<const Tensor> operands,
    Fabric* fabric = nullptr);

}  // namespace tilewright
