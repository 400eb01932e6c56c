#include "runtime/pipeline.h"

#include <algorithm>

#include "ir/pass_manager.h"
#include "support/text.h"
#include "transforms/fold_batch_norm.h"
#include "transforms/fold_constants.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/merge_common.h"
#include "transforms/remove_dead.h"
#include "transforms/remove_empty.h"
#include "transforms/simplify_views.h"
#include "transforms/split_dilated_input.h"

namespace tilewright {

namespace {

using Result = absl::StatusOr<std::unique_ptr<Compiled>>;

absl::StatusOr<Graph> Optimise(const Graph& graph, const Options& options) {
  const std::vector<Pass> passes = {
      // First, so that no later pass meets an empty tensor.
      {"remove_empty", RemoveEmpty},
      // Lets the folder see through chains of views.
      {"simplify_views", SimplifyViews},
      {"fold_constants", FoldConstants},
      // Again, for the bodies that folding inlined.
      {"simplify_views", SimplifyViews},
      // After folding, so that weights made by equal ops are each stored.
      {"merge_common", MergeCommon},
      // The passes below go by how many users a value has.
      {"remove_dead", RemoveDead},
      // Needs stored weights, and products with no epilogue yet.
      {"fold_batch_norm", FoldBatchNorm},
      // After the passes that make dilated inputs, or that need a whole conv.
      {"split_dilated_input", SplitDilatedInput},
      // Last, since it hides the ops that the others match.
      {"fuse_elementwise", FuseElementwise},
  };
  return RunPasses(graph, passes, options.dump_ir);
}

void AddAssumptions(const Graph& graph, std::vector<std::string>& assumptions) {
  for (const Op& op : graph.ops()) {
    auto assume = [&](std::string_view what) {
      assumptions.push_back(absl::StrCat("the estimate counts ", what, " of ",
                                         op.origin.ToString(),
                                         ". A run counts what happens"));
    };
    if (op.Is<op::If>()) assume("both branches");
    if (const auto* loop = op.As<op::Loop>()) {
      const bool may_stop =
          !loop->body->producer(loop->body->outputs()[0].value)
               .Is<op::Constant>();
      if (!loop->trips)
        assume("one trip");
      else if (may_stop)
        assume(absl::StrCat("all ", *loop->trips, " trips"));
    }
    for (const GraphRef& body : BodiesOf(op.attrs))
      AddAssumptions(*body, assumptions);
  }
}

// The first budget assumes an even spread and little code. Where the program
// then doesn't fit, and leaner plans could make up the excess, tries those.
Result LowerToFit(const Graph& graph, const Options& options, ThreadPool& pool,
                  int64_t state) {
  auto lower = [&](std::optional<int64_t> budget) -> Result {
    ABSL_ASSIGN_OR_RETURN(
        Lowered lowered,
        Lower(graph, options.target, {options.conv, state, budget}, pool));
    return std::make_unique<Compiled>(std::move(lowered), options.target, pool);
  };
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Compiled> first, lower(std::nullopt));
  const Profile before = first->profiler.ProfileOf();
  int64_t budget = first->lowered.budget;
  Profile::Memory memory = before.memory();
  constexpr int kMaxRetries = 3;
  for (int retry = 0; retry < kMaxRetries && !before.fits(); ++retry) {
    const int64_t excess = memory.peak_tile_bytes() - memory.tile_bytes();
    if (excess > memory.temporary_bytes() + memory.gap_bytes()) break;
    budget =
        std::max(std::min(budget, memory.temporary_bytes()) - excess * 5 / 4,
                 budget / 3);
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Compiled> leaner, lower(budget));
    const Profile after = leaner->profiler.ProfileOf();
    memory = after.memory();
    if (!after.fits()) continue;
    leaner->decisions.push_back(absl::StrCat(
        "Planned each layer for ", FormatBytes(budget),
        " of temporaries on a tile, not ", FormatBytes(first->lowered.budget),
        ", at a cost of ", after.cycles().total() - before.cycles().total(),
        " cycles"));
    return leaner;
  }
  return first;
}

}  // namespace

Result CompileGraph(const Graph& graph, const Options& options,
                    ThreadPool& pool, int64_t state) {
  ABSL_ASSIGN_OR_RETURN(const Graph optimised, Optimise(graph, options));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Compiled> compiled,
                        LowerToFit(optimised, options, pool, state));
  AddAssumptions(optimised, compiled->assumptions);
  return compiled;
}

}  // namespace tilewright
