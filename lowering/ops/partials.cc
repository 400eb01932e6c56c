#include "lowering/ops/partials.h"

#include <algorithm>
#include <cmath>

#include "backend/cycle_model.h"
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
                         absl::Span<const SourceId> operands) {
  const Dims shape = emitter.shape(partials);
  const DType type = emitter.type(partials).dtype;
  const Dims result(shape.begin() + 1, shape.end());
  for (int64_t depth = shape[0];; depth = NextDepth(depth)) {
    // As many tiles as made the partials share the work of each stage.
    const int64_t groups = NextDepth(depth);
    Layout in = WithLeadingAxis(layout, Cut({0, depth}, groups));
    if (depth > 1) {
      in = emitter.Rotated(Refine(in, shape[0] / groups,
                                  kMinShare * CeilDiv(depth, groups), {0}));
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
                    total);
    return emitter.Apply(op::Reshape{result}, emitter.Read(total));
  }
}

int64_t CombineCycles(const Target& target, DType type, int64_t depth,
                      int64_t elements) {
  int64_t cycles = 0;
  for (int64_t left = depth; left > 1; left = NextDepth(left)) {
    const int64_t groups = NextDepth(left);
    const int64_t share = std::max(CeilDiv(elements, depth / groups),
                                   std::min(elements, kMinShare));
    const int64_t received = share * CeilDiv(left, groups);
    cycles += ExchangeCycles(target, received * BytesOf(type)) +
              LoopCycles(target, Fn::kAdd, type, received + share);
  }
  return cycles;
}

int64_t ExchangeCycles(const Target& target, int64_t bytes) {
  return target.sync_cycles() +
         CeilDiv(bytes, target.exchange_bytes_per_cycle());
}

}  // namespace tilewright
