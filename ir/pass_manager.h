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

// A pass must keep a graph's inputs and outputs. It need not recurse into if
// and loop bodies: the manager runs it on each of them first.
struct Pass {
  std::string_view name;
  std::function<absl::StatusOr<Graph>(const Graph&)> run;
  // For a pass that changes what bodies take and give. It is run only on the
  // outermost graph.
  bool enters_bodies = false;
};

// How many of a constant's elements a dump shows at most.
inline constexpr int64_t kMaxDumpedElements = 64;

// Runs one pass on a sound graph, and verifies its result.
absl::StatusOr<Graph> RunPass(const Pass& pass, const Graph& graph);

// Runs `passes` in order. If one breaks the graph, the error names it. With a
// `dump_folder`, writes the graph there before the first pass and after each,
// with the time that the pass took.
absl::StatusOr<Graph> RunPasses(Graph graph, absl::Span<const Pass> passes,
                                const std::string& dump_folder = "");

}  // namespace tilewright
