#include "lowering/conv/cost.h"

#include <algorithm>

#include "backend/target.h"
#include "lowering/ops/partials.h"
#include "support/arithmetic.h"

namespace tilewright {

ConvCostModel::ConvCostModel(const Target& target, const ConvProblem& problem,
                             ConvMethod method)
    : target_(target),
      problem_(problem),
      timer_(target, method, problem.types.input, problem.types.partials) {}

ConvCost ConvCostModel::Of(const ConvPlan& plan) const {
  const ConvProblem& p = problem_;
  // The largest piece of a dimension, when it is cut into `count`.
  auto piece = [&](int dim, int64_t count) {
    if (count == 1) return p.sizes[dim];
    return std::min(
        p.sizes[dim],
        CeilDiv(p.sizes[dim], plan.grains[dim] * count) * plan.grains[dim]);
  };
  auto in_step = [&](int dim) {
    return piece(dim, plan.parallel[dim] * plan.serial[dim]);
  };

  ConvWork work{in_step(p.batch()), in_step(p.group()), in_step(p.in()),
                in_step(p.out())};
  int64_t input = work.rows * work.groups * work.in;
  int64_t weight_copies = plan.parallel[p.batch()];
  for (int axis = 0; axis < p.axes(); ++axis) {
    const int64_t outputs = in_step(p.field(axis));
    const int64_t taps = in_step(p.kernel(axis));
    work.rows *= outputs;
    (axis == 0 ? work.kernel_rows : work.kernel_rest) *= taps;
    input *= p.InputSpan(axis, outputs, taps);
    weight_copies *= plan.parallel[p.field(axis)];
  }
  int64_t outputs = 1;  // On a tile, over all steps.
  int64_t depth = 1;
  int64_t passes = 1;  // Over each output.
  int64_t weights_held = 1;
  int64_t all_weights = 1;
  for (int dim = 0; dim < std::ssize(p.sizes); ++dim) {
    const int64_t on_tile = piece(dim, plan.parallel[dim]);
    if (dim >= p.group()) weights_held *= on_tile, all_weights *= p.sizes[dim];
    if (dim < p.in()) outputs *= on_tile;
    if (dim >= p.in()) depth *= plan.parallel[dim], passes *= plan.serial[dim];
  }

  const int64_t element = BytesOf(p.types.input);
  const bool weights_stay = p.resident_weights && weight_copies == 1;
  const int64_t input_bytes = input * element;
  const int64_t weight_bytes =
      weights_stay ? 0 : work.macs() / work.rows * element;
  // Neighbouring tiles differ in their output channels, or else in their rows.
  const int64_t out_split = plan.parallel[p.out()];
  auto receive = [&](int64_t bytes, bool paired) {
    return CeilDiv(bytes, paired ? target_.paired_exchange_bytes_per_cycle()
                                 : target_.exchange_bytes_per_cycle());
  };
  ConvCost cost;
  cost.cycles =
      Product(plan.serial) *
      (target_.sync_cycles() + receive(input_bytes, out_split % 2 == 0) +
       receive(weight_bytes, out_split == 1 && weight_copies % 2 == 0) +
       timer_.Cycles(work));
  const DType partial =
      depth > 1 ? p.types.inter_tile_partials : p.types.partials;
  const int64_t result_bytes =
      CeilDiv(outputs, depth) * BytesOf(p.types.output);
  if (depth > 1 || passes > 1) {
    cost.cycles += depth > 1
                       ? CombineCycles(target_, partial, depth, outputs)
                       : LoopCycles(target_, Fn::kAdd, partial, 2 * outputs);
    const int64_t partial_bytes = outputs * BytesOf(partial);
    cost.bytes = partial_bytes +
                 std::max(input_bytes + weight_bytes,
                          result_bytes + (depth > 1 ? partial_bytes : 0));
  } else {
    cost.bytes = input_bytes + weight_bytes + result_bytes;
  }
  // The budget already allows for an even share of the result and the weights.
  const int64_t all_outputs = Product(DimSpan(p.sizes).first(p.in()));
  cost.bytes -= all_outputs / target_.tiles() * BytesOf(p.types.output);
  if (p.resident_weights) {
    cost.bytes +=
        (weights_held / weight_copies - all_weights / target_.tiles()) *
        element;
  }
  return cost;
}

int64_t ConvCostModel::LeastCycles(double macs) const {
  return target_.sync_cycles() + target_.vertex_launch_cycles() +
         static_cast<int64_t>(std::min(macs / timer_.macs_per_cycle(), 0x1p62));
}

}  // namespace tilewright
