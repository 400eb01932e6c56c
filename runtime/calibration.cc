#include "runtime/calibration.h"

#include <algorithm>

#include "backend/host/evaluator.h"
#include "compiler/compiler.h"
#include "runtime/feeds.h"
#include "runtime/segment_walk.h"
#include "transforms/precision/retype.h"

namespace tilewright {

absl::StatusOr<Peaks> Calibrate(const Model& model, const Options& options) {
  Peaks peaks;
  if (options.calibration.empty() || !options.Uses(Precision::kFp8))
    return peaks;
  const Phase phase(options.on_phase, "Calibrating");
  const Options wide{.precision = Precision::kFp32};
  auto watch = [&](const Op& op, absl::Span<const Tensor> operands,
                   absl::Span<const Tensor>) {
    for (size_t i = 0; IsProduct(op) && i < 2; ++i) {
      // Zeros say nothing of a scale, so the device must find that one.
      const double largest = LargestFinite(operands[i]);
      if (largest == 0) continue;
      double& peak = peaks[{op.origin.node, i}];
      peak = std::max(peak, largest);
    }
  };
  auto run = [&](const Module& module, const std::vector<Tensor>& inputs)
      -> absl::StatusOr<std::vector<Tensor>> {
    if (!RunsOnChip(module.graph)) return Evaluate(module.graph, inputs);
    // The passes settle which operands a node's convs and matmuls have.
    ABSL_ASSIGN_OR_RETURN(
        const Graph graph,
        RunPasses(module.graph, PassesFor(module.graph, wide)));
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
