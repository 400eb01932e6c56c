#include "runtime/compiler.h"

#include <string>

#include "runtime/store/compile_cache.h"

namespace tilewright {

std::string DumpFolder(const Options& options, int64_t graph) {
  if (graph <= 1 || options.dump_ir.empty()) return options.dump_ir;
  return absl::StrCat(options.dump_ir, "/graph", graph);
}

absl::StatusOr<CompiledStages> Compiler::Finish(const Graph& graph,
                                                absl::Span<const Pass> passes,
                                                int64_t state, bool is_part) {
  const Phase phase(options_.on_phase, "Optimising the graph");
  ABSL_ASSIGN_OR_RETURN(
      const Graph optimised,
      RunPasses(graph, passes, DumpFolder(options_, ++graphs_)));
  return CompileCached(optimised, state, options_, pool_, [&] {
    return CompileStages(optimised, options_,
                         {.state = state, .plan_cache = plans_}, pool_,
                         is_part);
  });
}

}  // namespace tilewright
