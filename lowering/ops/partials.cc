#include "lowering/ops/partials.h"

#include <algorithm>
#include <cmath>

#include "backend/machine/cycle_model.h"
#include "backend/machine/machine_model.h"
#include "backend/target.h"
#include "lowering/layout/partition.h"
#include "lowering/ops/elementwise.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Finer shares would only add copies.
constexpr int64_t kMinShare = 8;

// How many partials are left after the next stage.
int64_t NextDepth(int64_t depth) {
  if (depth < 16) return 1;
  const auto real = static_cast<double>(depth);
  // Of three stages, the last two must have few enough to be two.
  return depth < 125 ? CeilDiv(depth, std::lround(std::sqrt(real)))
                     : std::min<int64_t>(
                           124, CeilDiv(depth, std::lround(std::cbrt(real))));
}

}  // namespace

SourceId CombinePartials(Emitter& emitter, Fn fn, SourceId partials,
                         const Layout& layout, const Expr& epilogue,
                         absl::Span<const SourceId> operands,
                         const Staging& staging) {
  const Dims shape = emitter.shape(partials);
  const DType type = staging.type.value_or(emitter.type(partials).dtype);
  const Dims result(shape.begin() + 1, shape.end());
  for (int64_t depth = shape[0];; depth = NextDepth(depth)) {
    // As many tiles as made the partials share the work of each stage.
    const int64_t groups = NextDepth(depth);
    Layout in = WithLeadingAxis(CombinedLayout(layout, shape[0] / groups),
                                Cut({0, depth}, groups));
    if (depth > 1) {
      AssignTiles(in);
      if (staging.first_tile) {
        in.replicas = {*staging.first_tile};
      } else {
        in = emitter.Rotated(std::move(in));
      }
    }
    Layout out = in;
    for (int64_t i = 0; i < groups; ++i)
      out.axes[0][i] = {i, 1, in.axes[0][i].tile};
    const BufferId fetched = emitter.Fetch(partials, in);
    if (groups > 1) {
      const BufferId sums =
          emitter.NewBuffer(BufferKind::kTemporary, type, out);
      emitter.EndStep(
          Compute{vertex::Reduce{fn, Expr::Identity(type)}, {fetched}, {sums}});
      partials = emitter.Read(sums);
      continue;
    }
    Sources extras;
    for (const SourceId operand : operands) {
      extras.push_back(
          emitter.Apply(op::Reshape{Join({{1}, result})}, operand));
    }
    const BufferId total =
        emitter.NewBuffer(BufferKind::kActivation, epilogue.type(), out);
    EndStepWithExpr(emitter, vertex::Reduce{fn, epilogue}, {fetched}, extras,
                    {total});
    return emitter.Apply(op::Reshape{result}, emitter.Read(total));
  }
}

Combining CombineCost(const Target& target, DType type, DType between,
                      int64_t depth, const Dims& sizes) {
  Combining cost{0, Product(sizes)};
  for (int64_t left = depth; left > 1; left = NextDepth(left)) {
    const int64_t groups = NextDepth(left);
    cost.share = Product(RefinedSizes(sizes, depth / groups, kMinShare));
    const int64_t received = cost.share * CeilDiv(left, groups);
    cost.cycles +=
        MachineModel(target).ExchangeCycles(received * BytesOf(type)) +
        LoopCycles(target, Fn::kAdd, type, received + cost.share);
    type = between;
  }
  return cost;
}

Layout CombinedLayout(const Layout& layout, int64_t depth) {
  return depth > 1 ? Refine(layout, depth, kMinShare) : layout;
}

}  // namespace tilewright
