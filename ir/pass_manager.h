// Runs a list of passes, verifying the graph after each and dumping it on
// request.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// A pass keeps a graph's inputs and outputs, and need not look into bodies: the
// manager gives it each of them first.
struct Pass {
  std::string_view name;
  std::function<absl::StatusOr<Graph>(const Graph&)> run;
  // For a pass that changes what bodies take and give. It is run only on the
  // outermost graph.
  bool enters_bodies = false;
};

// With a `dump_folder`, writes the graph there before the first pass and after
// each, with the time that the pass took. A pass that breaks the graph is
// named.
absl::StatusOr<Graph> RunPasses(Graph graph, absl::Span<const Pass> passes,
                                const std::string& dump_folder = "");

}  // namespace tilewright
