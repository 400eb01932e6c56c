// Support for string class labels. The device has no strings, so a tensor of
// labels holds i64 indices into a list, which goes with the model's output. The
// classes {"cat", "dog"} and the result [1, 0] stand for ["dog", "cat"].

#pragma once

#include "importer/source.h"
#include "support/status.h"

namespace tilewright::importer {

// Follows labels from the initializers and nodes that give them, and adds each
// tensor that holds some to `graph.labels`. A ZipMap's keys go to `graph.keys`.
// Refuses a node that would compute with either.
absl::Status FollowLabels(SourceGraph& graph);

}  // namespace tilewright::importer
