#include "compiler/passes.h"

#include "transforms/avoid_divisions.h"
#include "transforms/fold_batch_norm.h"
#include "transforms/fold_constants.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/fuse_reductions.h"
#include "transforms/merge_common.h"
#include "transforms/precision/mix_precision.h"
#include "transforms/precision/scale_to_fp8.h"
#include "transforms/precision/sink_weights.h"
#include "transforms/precision/widen.h"
#include "transforms/quantisation/find_packed.h"
#include "transforms/quantisation/fuse_unpacking.h"
#include "transforms/quantisation/pack_activations.h"
#include "transforms/quantisation/sink_unpacking.h"
#include "transforms/remove_dead.h"
#include "transforms/remove_empty.h"
#include "transforms/simplify_views.h"
#include "transforms/split_dilated_input.h"
#include "transforms/spread_point_input.h"

namespace tilewright {

namespace {

Pass MixPass(DType type, const Options& options, size_t results) {
  auto may_narrow = [type, &options](const std::string& node) {
    return ActivationType(options.PrecisionOf(node)) == type;
  };
  auto mix = [=](const Graph& fused) {
    return MixPrecision(fused, type, results, may_narrow);
  };
  return {"mix_precision", mix, /*enters_bodies=*/true};
}

MayNarrow IsFp8(const Options& options) {
  return [&options](const std::string& node) {
    return options.PrecisionOf(node) == Precision::kFp8;
  };
}

Pass Fp8Pass(const Options& options, const Peaks& peaks) {
  const Fp8Types types{FactorType(Precision::kFp8, options.fp8_format),
                       GradientType(Precision::kFp8, options.fp8_format)};
  auto peak_of = [&options, peaks](const std::string& node, size_t operand) {
    if (const auto found = peaks.find({node, operand}); found != peaks.end())
      return std::optional(found->second);
    return options.fixed_scales && peaks.empty() ? std::optional(1.0)
                                                 : std::nullopt;
  };
  return {"scale_to_fp8",
          [types, scope = Fp8Scope{IsFp8(options), peak_of}](
              const Graph& mixed) { return ScaleToFp8(mixed, types, scope); }};
}

}  // namespace

WeightPacking WeightPackingOf(const Options& options) {
  auto format_of = [&options](const std::string& weight,
                              const std::string& node) {
    const Precision precision = options.PrecisionOf(node);
    const std::optional<Packing>* asked = LastMatch(options.weights, weight);
    // In fp8, the matrix unit takes fp8 weights as they are.
    if (asked == nullptr ||
        (*asked == Packing::kFp8 && precision == Precision::kFp8))
      return PackingOf(precision);
    return *asked;
  };
  return {format_of, options.group_size,
          FactorType(Precision::kFp8, options.fp8_format),
          ActivationType(options.precision.value_or(Precision::kFp32))};
}

std::vector<Pass> PassesFor(const Graph& graph, const Options& options,
                            const Peaks& peaks) {
  const size_t results = graph.outputs().size();
  const bool has_codes = HasCodes(graph);
  const bool packs = !options.weights.empty() || options.has_block_floats();
  // f16 has the least range.
  auto fold = [type = options.StoresActivationsIn(DType::kF16)
                          ? DType::kF16
                          : ActivationType(
                                options.precision.value_or(Precision::kFp32))](
                  const Graph& plain) { return FoldBatchNormFor(plain, type); };
  auto pack_weights = [how = WeightPackingOf(options)](const Graph& fused) {
    return PackWeights(fused, how);
  };
  auto pack_activations = [&options, results](const Graph& mixed) {
    auto format_of = [&](const std::string& node) {
      return PackingOf(options.PrecisionOf(node));
    };
    return PackActivations(mixed, format_of, results);
  };
  auto sink_weights = [is_fp8 = IsFp8(options)](const Graph& mixed) {
    return SinkWeights(mixed, is_fp8);
  };
  std::vector<Pass> passes;
  auto add = [&](bool wanted, std::initializer_list<Pass> more) {
    if (wanted) passes.insert(passes.end(), more);
  };
  // So that constants fold in f32. A training step has widened its model
  // already, and its state must keep the types that it has.
  add(options.precision && graph.state_count() == 0,
      {{"widen", Widen, /*enters_bodies=*/true}});
  add(true, {
                // First, so that no later pass meets an empty tensor.
                {"remove_empty", RemoveEmpty},
                // Lets the folder see through chains of views.
                {"simplify_views", SimplifyViews},
            });
  // Before folding would make floats of small quantised weights.
  add(has_codes, {{"find_packed", FindPacked}});
  add(true,
      {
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
  // After batch norms are in the weights, and before anything rounds them.
  add(packs, {{"pack_weights", pack_weights}});
  add(packs || has_codes,
      {{"sink_unpacking", SinkUnpacking, /*enters_bodies=*/true}});
  // After fusion, which settles what is stored.
  for (const DType type : {DType::kF16, DType::kBF16})
    add(options.StoresActivationsIn(type), {MixPass(type, options, results)});
  add(options.Uses(Precision::kFp8),
      {{"sink_weights", sink_weights, /*enters_bodies=*/true},
       Fp8Pass(options, peaks)});
  // Again, for the casts and scales that those add.
  add(options.narrows(), {{"fuse_elementwise", FuseElementwise}});
  add(options.has_block_floats(),
      {{"pack_activations", pack_activations, /*enters_bodies=*/true}});
  add(true,
      {// After the precision's passes, which judge a value by its formula.
       {"avoid_divisions", AvoidDivisions},
       {"fuse_reductions", FuseReductions}});
  // Last, so that no other pass meets a conv or matmul with packed operands.
  add(packs || has_codes, {{"fuse_unpacking", FuseUnpacking}});
  return passes;
}

}  // namespace tilewright
