#include "runtime/compare/op_check.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "backend/host/evaluator.h"
#include "compiler/compiler.h"
#include "ir/footprint.h"
#include "ir/product.h"
#include "runtime/calibration.h"
#include "runtime/difference.h"
#include "runtime/segment_walk.h"
#include "simulator/system/pipeline.h"

namespace tilewright {
namespace {

using Tensors = std::vector<Tensor>;

// That of the coarsest type in which the op computes.
double ToleranceOf(const Graph& graph, const Op& op, const Options& options) {
  // Within a body, differences are passed on.
  if (HasBodies(op)) return ToleranceFor(DType::kF8E4M3FN);
  double tolerance = ToleranceFor(DType::kF32);
  auto take = [&](DType type) {
    if (IsHalf(type)) tolerance = std::max(tolerance, ToleranceFor(type));
  };
  for (const ValueId id : op.results) take(graph.type(id).dtype);
  if (IsProduct(op)) take(ProductType(FactorTypeOf(graph, op)));
  take(ActivationType(options.PrecisionOf(op.origin.node)));
  return tolerance;
}

absl::StatusOr<double> CheckOps(const Graph& graph, const Tensors& inputs,
                                absl::Span<const Tensor> results,
                                const Options& options) {
  IdVector<ValueId, Tensor> values(graph.value_count());
  for (size_t i = 0; i < inputs.size(); ++i)
    values[graph.inputs()[i]] = inputs[i];
  double worst = 0;
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Input>()) continue;
    Tensors operands;
    for (const ValueId id : op.operands) operands.push_back(values[id]);
    ABSL_ASSIGN_OR_RETURN(const Tensors expected,
                          EvaluateOp(graph, op, operands));
    for (size_t i = 0; i < expected.size(); ++i) {
      Tensor& value = values[op.results[i]] = expected[i];
      if (!Footprint::Works(op)) continue;
      value = results.front();
      results.remove_prefix(1);
      const double tolerance = ToleranceOf(graph, op, options);
      const double difference =
          Difference(WithoutFlips(value, expected[i], tolerance), expected[i]);
      worst = std::max(worst, difference);
      if (difference <= tolerance) continue;
      return absl::InternalError(absl::StrFormat(
          "%s differs from the host backend's by %.2g of its largest value, "
          "over the tolerance of %.2g",
          op.origin.ToString(), difference, tolerance));
    }
  }
  return worst;
}

}  // namespace

absl::StatusOr<double> CheckOpByOp(const Model& model, const Options& options,
                                   const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindFeeds(model, feeds));
  ABSL_ASSIGN_OR_RETURN(const Peaks peaks, Calibrate(model, options));
  Compiler compiler(options);
  double worst = 0;
  auto run = [&](const Module& module,
                 const Tensors& inputs) -> absl::StatusOr<Tensors> {
    if (!RunsOnChip(module.graph)) return Evaluate(module.graph, inputs);
    ABSL_ASSIGN_OR_RETURN(
        Graph graph,
        RunPasses(module.graph, PassesFor(module.graph, options, peaks)));
    for (const Op& op : graph.ops()) {
      if (!Footprint::Works(op)) continue;
      for (const ValueId id : op.results)
        graph.AppendOutput({op.origin.node, id});
    }
    ABSL_ASSIGN_OR_RETURN(Package package,
                          compiler.Finish({graph, module.is_segment}, {}));
    ABSL_ASSIGN_OR_RETURN(
        Tensors results,
        Simulate(std::move(package), compiler.pool(), options.checked)
            ->Run(inputs));
    ABSL_ASSIGN_OR_RETURN(
        const double own,
        CheckOps(graph, inputs,
                 absl::MakeSpan(results).subspan(module.graph.outputs().size()),
                 options));
    worst = std::max(worst, own);
    return results;
  };
  ABSL_RETURN_IF_ERROR(WalkSegments(model, options.seed, bindings, run));
  return worst;
}

}  // namespace tilewright
