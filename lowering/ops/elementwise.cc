#include "lowering/ops/elementwise.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "backend/target.h"
#include "lowering/layout/partition.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// How to cut the tiles' blocks so that the operands that must be fetched fit
// the budget: an axis, and a number of steps.
std::pair<int64_t, int64_t> Serialise(const Emitter& emitter, const Expr& expr,
                                      absl::Span<const SourceId> operands,
                                      const Layout& layout) {
  constexpr int64_t kMaxSteps = 32;
  const int64_t block = Product(layout.LargestBlock());
  const int64_t budget = std::max<int64_t>(emitter.budget(), 1);
  int64_t bytes = 0;
  for (const SourceId operand : operands)
    bytes += block * BytesOf(emitter.type(operand).dtype);
  // Steps can't help a result that outgrows the tile.
  if (block * BytesOf(expr.type()) > emitter.target().tile_bytes())
    return {0, 1};
  // A stochastic cast goes by positions in the whole tensor.
  if (bytes <= budget || expr.Uses(Fn::kStochasticCast)) return {0, 1};
  for (const SourceId operand : operands) {
    if (IsRepeated(emitter, operand) || emitter.LiesIn(operand, layout))
      bytes -= block * BytesOf(emitter.type(operand).dtype);
  }
  const int64_t wanted =
      std::clamp<int64_t>(CeilDiv(bytes, budget), 1, kMaxSteps);
  std::pair<int64_t, int64_t> best = {0, 1};
  // A vertex reads a block in place only if its innermost axis is contiguous,
  // so a cut leaves that axis two elements. Else an operand that is being
  // overwritten would have to be sent in the same step.
  bool may_be_innermost = true;
  for (const int64_t axis : std::views::reverse(layout.order.sources())) {
    const int64_t size =
        std::ranges::min(layout.axes[axis], {}, &Part::size).size;
    const int64_t steps = std::min(wanted, may_be_innermost ? size / 2 : size);
    if (steps > 1 && steps >= best.second) best = {axis, steps};
    may_be_innermost = may_be_innermost && size == 1;
  }
  return best;
}

// `place` is all of a buffer that lies in `layout`, perhaps rearranged.
void EmitSteps(Emitter& emitter, const Expr& expr,
               absl::Span<const SourceId> operands, SourceId place,
               const Layout& layout) {
  const auto [axis, steps] = Serialise(emitter, expr, operands, layout);
  for (int64_t step = 0; step < steps; ++step) {
    Layout now = layout;
    for (size_t i = 0; steps > 1 && i < now.axes[axis].size(); ++i)
      now.axes[axis][i] = Cut(layout.axes[axis][i], steps)[step];
    EndStepWithExpr(emitter, vertex::Map{expr}, {}, operands,
                    {emitter.WindowOf(place, std::move(now))});
  }
}

}  // namespace

SourceId EmitMap(Emitter& emitter, const Expr& expr,
                 absl::Span<const SourceId> operands) {
  const Layout layout = LayoutFor(emitter, operands);
  const SourceId out = emitter.Read(
      emitter.NewBuffer(BufferKind::kActivation, expr.type(), layout));
  EmitSteps(emitter, expr, operands, out, layout);
  return out;
}

SourceId EmitMapOver(Emitter& emitter, const Expr& expr,
                     absl::Span<const SourceId> operands, SourceId place) {
  const std::optional<Layout> home = HomeOf(emitter, place);
  if (!home || !emitter.LiesIn(place, *home))
    return EmitMap(emitter, expr, operands);
  EmitSteps(emitter, expr, operands, place, *home);
  return place;
}

SourceId EmitIota(Emitter& emitter, int64_t size) {
  const BufferId out = emitter.NewBuffer(
      BufferKind::kActivation, DType::kI64,
      emitter.Rotated(Spread(emitter, {size}, Permutation::Identity(1))));
  emitter.EndStep(Compute{vertex::Iota(), {}, {out}});
  return emitter.Read(out);
}

BufferId EmitScalar(Emitter& emitter, Scalar value) {
  Expr expr;
  expr.Const(value);
  const BufferId out = emitter.NewBuffer(BufferKind::kActivation, value.type,
                                         emitter.Rotated({}));
  emitter.EndStep(Compute{vertex::Map{expr}, {}, {out}});
  return out;
}

void EndStepWithExpr(Emitter& emitter, Vertex vertex,
                     std::vector<BufferId> inputs,
                     absl::Span<const SourceId> operands,
                     std::vector<BufferId> outputs) {
  const Layout layout = emitter.program().buffers[outputs[0]].layout;
  for (const SourceId operand : operands) {
    inputs.push_back(FetchRepeated(emitter, operand, layout));
  }
  emitter.EndStep(
      Compute{std::move(vertex), std::move(inputs), std::move(outputs)});
}

}  // namespace tilewright
