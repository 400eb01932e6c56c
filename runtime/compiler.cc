#include "runtime/compiler.h"

#include <string>

#include "runtime/pipeline.h"
#include "runtime/store/compile_cache.h"

namespace tilewright {

absl::StatusOr<CompiledStages> Compiler::Compile(const Graph& graph,
                                                 int64_t state) {
  std::string dumps = options_.dump_ir;
  // Later segments and shapes must not overwrite the first one's dumps.
  if (++graphs_ > 1 && !dumps.empty())
    absl::StrAppend(&dumps, "/graph", graphs_);
  const Phase phase(options_.on_phase, "Optimising the graph");
  ABSL_ASSIGN_OR_RETURN(
      const Graph optimised,
      RunPasses(graph, PassesFor(graph, options_, state), dumps));
  return CompileCached(optimised, state, options_, pool_, [&] {
    return CompileStages(optimised, options_,
                         {.state = state, .plan_cache = plans_}, pool_);
  });
}

}  // namespace tilewright
