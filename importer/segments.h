// Cuts a graph into segments at the nodes whose output sizes depend on the
// data, such as NonZero, so that the other segments have static shapes.

#pragma once

#include <optional>
#include <vector>

#include "importer/source.h"

namespace tilewright::importer {

// Gives at least one graph, in the order in which they run. Each such node is a
// graph of its own, and every other node runs as early as it can. Nodes that no
// output needs are dropped. The node numbered `cut_before` starts a segment
// too, after those that make its inputs.
std::vector<SourceGraph> CutIntoSegments(
    const SourceGraph& graph, std::optional<int> cut_before = std::nullopt);

// The graph without the nodes and initializers that no output needs.
SourceGraph WithoutUnused(const SourceGraph& graph);

}  // namespace tilewright::importer
