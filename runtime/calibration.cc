#include "runtime/calibration.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "backend/host/evaluator.h"
#include "compiler/compiler.h"
#include "runtime/feeds.h"
#include "runtime/segment_walk.h"
#include "transforms/precision/retype.h"
#include "transforms/products.h"

namespace tilewright {

namespace {

using Ordinals = absl::flat_hash_map<const Op*, size_t>;

void AddOrdinals(const Graph& graph, Ordinals& all) {
  const IdVector<OpId, size_t> own = ProductOrdinals(graph);
  for (const Op& op : graph.ops()) {
    if (IsProduct(op)) all[&op] = own[op.id];
    for (const GraphRef& body : BodiesOf(op.attrs)) AddOrdinals(*body, all);
  }
}

}  // namespace

absl::StatusOr<Graph> OptimisedInFp32(const Graph& graph) {
  const Options wide{.precision = Precision::kFp32};
  return RunPasses(graph, PassesFor(graph, wide));
}

absl::StatusOr<Peaks> Calibrate(const Model& model, const Options& options) {
  Peaks peaks;
  if (options.calibration.empty() || !options.Uses(Precision::kFp8))
    return peaks;
  const Phase phase(options.on_phase, "Calibrating");
  Ordinals ordinals;
  auto watch = [&](const Op& op, absl::Span<const Tensor> operands,
                   absl::Span<const Tensor>) {
    for (size_t i = 0; IsProduct(op) && i < 2; ++i) {
      // Zeros say nothing of a scale, so the device must find that one.
      const double largest = LargestFinite(operands[i]);
      if (largest == 0) continue;
      double& peak = peaks[{op.origin.node, 2 * ordinals.at(&op) + i}];
      peak = std::max(peak, largest);
    }
  };
  auto run = [&](const Module& module, const std::vector<Tensor>& inputs)
      -> absl::StatusOr<std::vector<Tensor>> {
    if (!RunsOnChip(module.graph)) return Evaluate(module.graph, inputs);
    ABSL_ASSIGN_OR_RETURN(const Graph graph, OptimisedInFp32(module.graph));
    AddOrdinals(graph, ordinals);
    return EvaluateWatching(graph, inputs, watch);
  };
  for (size_t i = 0; i < options.calibration.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Bindings bindings,
                          BindFeeds(model, options.calibration[i]));
    ABSL_RETURN_IF_ERROR(
        InContext(WalkSegments(model, options.seed, bindings, run),
                  absl::StrCat("calibration sample ", i)));
  }
  return peaks;
}

}  // namespace tilewright
