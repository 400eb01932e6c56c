#include "compiler/passes.h"

#include "transforms/avoid_divisions.h"
#include "transforms/fold_batch_norm.h"
#include "transforms/fold_constants.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/fuse_reductions.h"
#include "transforms/merge_common.h"
#include "transforms/precision/mix_precision.h"
#include "transforms/precision/scale_to_fp8.h"
#include "transforms/precision/widen.h"
#include "transforms/remove_dead.h"
#include "transforms/remove_empty.h"
#include "transforms/simplify_views.h"
#include "transforms/split_dilated_input.h"
#include "transforms/spread_point_input.h"

namespace tilewright {

std::vector<Pass> PassesFor(const Graph& graph, const Options& options) {
  const Precision precision = options.precision.value_or(Precision::kFp32);
  auto mix = [type = ActivationType(precision),
              results = graph.outputs().size()](const Graph& fused) {
    return MixPrecision(fused, type, results);
  };
  auto scale = [types = Fp8Types{FactorType(precision, options.fp8_format),
                                 GradientType(precision, options.fp8_format)}](
                   const Graph& mixed) { return ScaleToFp8(mixed, types); };
  auto fold = [type = ActivationType(precision)](const Graph& plain) {
    return FoldBatchNormFor(plain, type);
  };
  std::vector<Pass> passes;
  auto add = [&](bool wanted, std::initializer_list<Pass> more) {
    if (wanted) passes.insert(passes.end(), more);
  };
  // So that constants fold in f32. A training step has widened its model
  // already, and its state must keep the types that it has.
  add(options.precision && graph.state_count() == 0,
      {{"widen", Widen, /*enters_bodies=*/true}});
  add(true,
      {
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
          {"fold_batch_norm", fold},
          // After the passes that make dilated inputs, or that need a whole
          // conv.
          {"spread_point_input", SpreadPointInput},
          {"split_dilated_input", SplitDilatedInput},
          // Late, since it hides the ops that the others match.
          {"fuse_elementwise", FuseElementwise},
      });
  // After fusion, which settles what is stored.
  add(options.narrows(), {{"mix_precision", mix, /*enters_bodies=*/true}});
  add(precision == Precision::kFp8, {{"scale_to_fp8", scale}});
  // Again, for the casts and scales that those two add.
  add(options.narrows(), {{"fuse_elementwise", FuseElementwise}});
  add(true,
      {// After the precision's passes, which judge a value by its formula.
       {"avoid_divisions", AvoidDivisions},
       {"fuse_reductions", FuseReductions}});
  return passes;
}

}  // namespace tilewright
