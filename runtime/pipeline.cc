#include "runtime/pipeline.h"

#include "ir/pass_manager.h"
#include "transforms/fold_batch_norm.h"
#include "transforms/fold_constants.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/merge_common.h"
#include "transforms/remove_dead.h"
#include "transforms/remove_empty.h"
#include "transforms/simplify_views.h"

namespace tilewright {

absl::StatusOr<Lowered> CompileGraph(const Graph& graph, const Options& options,
                                     ThreadPool& pool, int64_t state) {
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
      // Last, since it hides the ops that the others match.
      {"fuse_elementwise", FuseElementwise},
  };
  ABSL_ASSIGN_OR_RETURN(const Graph optimised,
                        RunPasses(graph, passes, options.dump_ir));
  return Lower(optimised, options.target, options.conv, pool, state);
}

}  // namespace tilewright
