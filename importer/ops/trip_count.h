// Counts the trips of a while loop at compile time. A loop that stacks a value
// in each trip needs that count, since it is part of a shape.

#pragma once

#include <cstdint>
#include <optional>

#include "importer/node.h"

namespace tilewright::importer {

// `step` takes (iteration, operands...) and gives (go, new values of the first
// `carried` operands, anything else). The host runs only the part of it that
// the condition depends on, which for `while (++i < n)` is the counter.
int64_t CountTrips(const Node& node, const Graph& step, Value go,
                   std::optional<int64_t> most, const Values& operands,
                   size_t carried);

}  // namespace tilewright::importer
