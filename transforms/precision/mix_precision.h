// Automatic mixed precision. It takes a fused f32 graph, in which each op's
// result is a tensor in memory, and decides op by op:
//
// - Products take 16-bit factors.
// - A plain expression of 16-bit operands runs in 16 bits. Any other runs in
//   f32, with its casts inside it.
// - An f32 result is stored in 16 bits if it is on its way from one product to
//   another, unless roles.h or hazards.h finds a reason against that.
// - Sums run in f32, and so does what a loop carries, but for its stacks.
//
// Inputs and outputs keep their types. The casts that it adds for them are maps
// of their own, to be fused afterwards. It enters bodies itself.

#pragma once

#include <cstddef>
#include <optional>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// `narrow` is f16 or bf16. Outputs after the first `results` are probes: they
// sway no decision, and come out in the type that they are stored in.
absl::StatusOr<Graph> MixPrecision(
    const Graph& graph, DType narrow,
    std::optional<size_t> results = std::nullopt);

}  // namespace tilewright
