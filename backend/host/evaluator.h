// The reference interpreter: evaluates a graph on the host, on whole tensors.
// The simulator is tested against it, so they share no kernel. Sums are
// accumulated in double.

#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

class Fabric;

// `fabric` connects to the other replicas, which are evaluated concurrently.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Graph& graph,
                                             absl::Span<const Tensor> inputs,
                                             Fabric* fabric = nullptr);

// A callback for each op once it has run, including ops in loops and branches.
using Watcher =
    absl::FunctionRef<void(const Op&, absl::Span<const Tensor> operands,
                           absl::Span<const Tensor> results)>;
absl::StatusOr<std::vector<Tensor>> EvaluateWatching(
    const Graph& graph, absl::Span<const Tensor> inputs, Watcher watcher);

// Evaluates one op of `graph`, other than an input. Errors name its origin.
absl::StatusOr<std::vector<Tensor>> EvaluateOp(
    const Graph& graph, const Op& op, absl::Span<const Tensor> operands,
    Fabric* fabric = nullptr);

}  // namespace tilewright
