#include "compiler/compiler.h"

#include <algorithm>
#include <string>
#include <vector>

#include "backend/timing/package_profile.h"
#include "compiler/option_checks.h"
#include "compiler/sharing.h"
#include "compiler/store/compile_cache.h"
#include "compiler/what_if.h"

namespace tilewright {

bool RunsOnChip(const Graph& graph) {
  return std::ranges::all_of(graph.ops(),
                             [](const Op& op) { return CanLower(op).ok(); });
}

std::string Compiler::NextDumpFolder() {
  if (++graphs_ == 1 || options_.dump_ir.empty()) return options_.dump_ir;
  return absl::StrCat(options_.dump_ir, "/graph", graphs_);
}

absl::StatusOr<Package> Compiler::Finish(const Module& module,
                                         absl::Span<const Pass> passes) {
  const Phase phase(options_.on_phase, "Optimising the graph");
  const std::string folder = NextDumpFolder();
  ABSL_ASSIGN_OR_RETURN(Graph whole, RunPasses(module.graph, passes, folder));
  ABSL_ASSIGN_OR_RETURN(
      const Shared shared,
      ShareAmongChips(std::move(whole), module.caches, options_));
  const Graph& optimised = shared.graph;
  auto compile_for = [&](const Target& target) {
    Options of_shard = options_;
    of_shard.target = target;
    of_shard.chips = shared.stages;
    // Plans hold only for their own target.
    auto plans =
        &target == &options_.target ? plans_ : std::make_shared<PlanCache>();
    return CompileStages(
        optimised, of_shard,
        {.shards = shared.shards, .plan_cache = std::move(plans)}, pool_,
        module.is_segment);
  };
  auto compile = [&] { return compile_for(options_.target); };
  ABSL_ASSIGN_OR_RETURN(Package package,
                        CompileCached(optimised, options_, pool_, compile));
  package.sharing = shared.reason;
  if (options_.what_if) {
    const Phase trying(options_.on_phase, "Timing changes to the chip");
    ABSL_ASSIGN_OR_RETURN(
        const WhatIfs changes,
        MeasureWhatIfs(package, pool_, compile_for,
                       [](const Package& one) { return ProfileOf(one); }));
    package.stages[0].chip->what_if.assign(changes.begin(), changes.end());
  }
  // Another segment may hold what the options are for.
  if (!module.is_segment) {
    std::ranges::move(WarningsOfTypes(options_, optimised),
                      std::back_inserter(package.stages[0].chip->warnings));
  }
  for (int64_t i = 0; i < std::ssize(package.stages); ++i)
    ABSL_RETURN_IF_ERROR(DumpChip(*package.stages[i].chip, i, folder));
  return package;
}

absl::StatusOr<Graph> Compiler::TypeForHost(const Module& module) {
  const Graph& graph = module.graph;
  const bool packs = !options_.weights.empty();
  std::vector<Pass> passes;
  if ((options_.precision || packs) && RunsOnChip(graph))
    passes = PassesFor(graph, options_, module.peaks);
  if (!options_.narrows() && !packs)
    std::erase_if(passes, [](const Pass& one) { return one.name != "widen"; });
  return RunPasses(graph, passes, NextDumpFolder());
}

}  // namespace tilewright
