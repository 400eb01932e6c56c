// Imports the nodes of a training model that meet the padded tensors of
// importer/padding.h. Nodes that read or make shapes are dealt with here, and
// the ops of all others by importer/padded_ops.h.

#pragma once

#include "absl/functional/function_ref.h"
#include "importer/frame.h"
#include "importer/item.h"
#include "importer/source.h"

namespace tilewright::importer {

// Imports a node into a frame, given the items that it reads there.
using ImportNode = absl::FunctionRef<Items(Frame&, const Items&)>;

Items ImportWithPadding(const SourceNode& node, Frame& frame, Items reads,
                        ImportNode import);

}  // namespace tilewright::importer
