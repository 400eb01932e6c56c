// Stores the bf16 activations of a fused graph as block floats: those that a
// conv or matmul multiplies, and those that must outlast one, such as a skip
// connection. What lasts only within a norm, a softmax or a pool stays as it
// is.
#pragma once

#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

// The format in which a node reads and stores activations, if it has one.
using FormatOfNode = std::function<std::optional<Packing>(const std::string&)>;

// Outputs after the first `results` only observe values, and show them as they
// are stored. The pass enters bodies itself.
absl::StatusOr<Graph> PackActivations(const Graph& graph,
                                      const FormatOfNode& format_of,
                                      size_t results);

}  // namespace tilewright
