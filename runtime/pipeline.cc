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
#include "transforms/spread_point_input.h"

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
      {"spread_point_input", SpreadPointInput},
      {"split_dilated_input", SplitDilatedInput},
      // Last, since it hides the ops that the others match.
      {"fuse_elementwise", FuseElementwise},
  };
  return RunPasses(graph, passes, options.dump_ir);
}

}  // namespace

Result CompileGraph(const Graph& graph, const Options& options,
                    LowerOptions how, ThreadPool& pool) {
  ABSL_ASSIGN_OR_RETURN(const Graph optimised, Optimise(graph, options));
  return LowerGraph(optimised, options, std::move(how), pool);
}

}  // namespace tilewright
