// Translates a SourceGraph to IR by calling each node's importer. Both
// functions stop at the first error, and leave the builder's origin at the node
// at fault.

#pragma once

#include <map>
#include <string>

#include "importer/frame.h"
#include "importer/node.h"
#include "importer/source.h"

namespace tilewright::importer {

using Scope = std::map<std::string, Item>;

// Gives the graph's outputs. `given` has its captures, and those of its inputs
// that don't fall back on an initializer. With `may_cut`, the frame is offered
// a cut before each node.
Items Translate(const SourceGraph& graph, Frame& frame, Scope given,
                bool may_cut = false);

// Gives the outputs of a subgraph of `node`. `captured` stands for the node's
// captures in `frame`.
Items Call(const Node& node, const SourceGraph& body, Frame& frame,
           absl::Span<const Item> inputs, absl::Span<const Item> captured);

}  // namespace tilewright::importer
