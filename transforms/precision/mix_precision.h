// Automatic mixed precision. It takes a fused f32 graph, in which each op's
// result is a tensor in memory, and decides op by op:
//
// - Convs and matmuls take 16-bit operands.
// - A simple expression (see IsPlain) of 16-bit operands runs in 16 bits. Any
//   other runs in f32, with its casts inside it.
// - An f32 activation between one conv or matmul and the next is stored in 16
//   bits, unless roles.h or hazards.h finds a reason against that.
// - Sums and loop-carried values stay in f32, except stacked loop outputs.
//
// Inputs and outputs keep their types; their casts are separate maps, to be
// fused afterwards. The pass recurses into if and loop bodies itself.

#pragma once

#include <cstddef>
#include <optional>

#include "ir/graph.h"
#include "support/status.h"
#include "transforms/precision/roles.h"

namespace tilewright {

// `narrow` is f16 or bf16. Outputs after the first `results` only observe
// values: they affect no decision, and keep the type that they are stored in.
absl::StatusOr<Graph> MixPrecision(
    const Graph& graph, DType narrow,
    std::optional<size_t> results = std::nullopt,
    const MayNarrow& may_narrow = [](const std::string&) { return true; });

}  // namespace tilewright
