// Finds values that can share memory, for in-place updates. "Carried" values
// are the first inputs of a graph, which its first outputs overwrite: a
// program's state, or a loop's variables.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tilewright {

// The input and the values that may share its memory.
std::vector<ValueId> AliasesOf(const Graph& graph, ValueId input);

// The position of the carried value that `op` can compute in place, since it is
// elementwise and no later op needs the old one.
std::optional<int64_t> UpdatedInPlace(const Graph& graph, const Op& op,
                                      int64_t carried);

// The operand of an elementwise op whose memory its result can take, since the
// op is the last to read it, and reads it only element for element.
std::optional<size_t> DyingOperand(const Graph& graph, const Op& op);

// Returns the first input before position `end` that `value` is combined with
// elementwise, as optimizer state or a gradient is with its weight. Such peers
// are best given the same layout.
std::optional<int64_t> PeerOf(const Graph& graph, ValueId value, int64_t end);

}  // namespace tilewright
