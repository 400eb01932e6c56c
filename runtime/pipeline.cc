#include "runtime/pipeline.h"

#include <algorithm>

#include "support/text.h"
#include "transforms/fold_batch_norm.h"
#include "transforms/fold_constants.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/merge_common.h"
#include "transforms/precision/mix_precision.h"
#include "transforms/precision/scale_to_fp8.h"
#include "transforms/precision/widen.h"
#include "transforms/remove_dead.h"
#include "transforms/remove_empty.h"
#include "transforms/simplify_views.h"
#include "transforms/split_dilated_input.h"

namespace tilewright {

namespace {

using Result = absl::StatusOr<std::unique_ptr<Compiled>>;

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

std::vector<Pass> PassesFor(const Graph& graph, const Options& options,
                            int64_t state) {
  const Precision precision = options.precision.value_or(Precision::kFp32);
  auto mix = [type = ActivationType(precision),
              results = graph.outputs().size()](const Graph& fused) {
    return MixPrecision(fused, type, results);
  };
  auto scale = [types = Fp8Types{FactorType(precision, options.fp8_format),
                                 GradientType(precision, options.fp8_format)}](
                   const Graph& mixed) { return ScaleToFp8(mixed, types); };
  std::vector<Pass> passes;
  auto add = [&](bool wanted, std::initializer_list<Pass> more) {
    if (wanted) passes.insert(passes.end(), more);
  };
  // So that constants fold in f32. A training step has widened its model
  // already, and its state must keep the types that it has.
  add(options.precision && state == 0,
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
          {"fold_batch_norm", FoldBatchNorm},
          // After the passes that make dilated inputs, or that need a whole
          // conv.
          {"split_dilated_input", SplitDilatedInput},
          // Late, since it hides the ops that the others match.
          {"fuse_elementwise", FuseElementwise},
      });
  // After fusion, which settles what is stored.
  add(options.narrows(), {{"mix_precision", mix, /*enters_bodies=*/true}});
  add(precision == Precision::kFp8, {{"scale_to_fp8", scale}});
  // Again, for the casts and scales that those two add.
  add(options.narrows(), {{"fuse_elementwise", FuseElementwise}});
  return passes;
}

Result LowerGraph(const Graph& graph, const Options& options, ThreadPool& pool,
                  int64_t state) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Compiled> compiled,
                        LowerToFit(graph, options, pool, state));
  AddAssumptions(graph, compiled->assumptions);
  return compiled;
}

}  // namespace tilewright
