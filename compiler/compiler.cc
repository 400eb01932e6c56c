#include "compiler/compiler.h"

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/store/compile_cache.h"

namespace tilewright {

absl::StatusOr<Graph> Compiler::Optimise(const Graph& graph,
                                         absl::Span<const Pass> passes) {
  // Each graph after the first is dumped to a folder of its own.
  std::string folder = options_.dump_ir;
  if (++graphs_ > 1 && !folder.empty())
    absl::StrAppend(&folder, "/graph", graphs_);
  return RunPasses(graph, passes, folder);
}

absl::StatusOr<Package> Compiler::Finish(const Graph& graph,
                                         absl::Span<const Pass> passes,
                                         int64_t state, bool is_part) {
  const Phase phase(options_.on_phase, "Optimising the graph");
  ABSL_ASSIGN_OR_RETURN(const Graph optimised, Optimise(graph, passes));
  return CompileCached(optimised, state, options_, pool_, [&] {
    return CompileStages(optimised, options_,
                         {.state = state, .plan_cache = plans_}, pool_,
                         is_part);
  });
}

absl::StatusOr<Graph> Compiler::TypeForHost(const Graph& graph, int64_t state) {
  // What falls back from the chip keeps the model's types there too.
  std::vector<Pass> passes;
  if (options_.precision && std::ranges::all_of(graph.ops(), [](const Op& op) {
        return CanLower(op).ok();
      }))
    passes = PassesFor(graph, options_, state);
  if (!options_.narrows())
    std::erase_if(passes, [](const Pass& one) { return one.name != "widen"; });
  return Optimise(graph, passes);
}

}  // namespace tilewright
