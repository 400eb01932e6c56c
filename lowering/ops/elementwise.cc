#include "lowering/ops/elementwise.h"

#include <utility>

#include "lowering/placement.h"

namespace tilewright {

SourceId EmitMap(Emitter& emitter, const Expr& expr,
                 absl::Span<const SourceId> operands) {
  const BufferId out = emitter.NewBuffer(BufferKind::kActivation, expr.type(),
                                         LayoutFor(emitter, operands));
  EndStepWithExpr(emitter, vertex::Map{expr}, {}, operands, out);
  return emitter.Read(out);
}

SourceId EmitMapInto(Emitter& emitter, const Expr& expr,
                     absl::Span<const SourceId> operands, BufferId buffer) {
  const SourceId place = emitter.Apply(op::Reshape{emitter.shape(operands[0])},
                                       emitter.Read(buffer));
  const std::optional<Layout> home = HomeOf(emitter, place);
  if (!home || !emitter.LiesIn(place, *home))
    return EmitMap(emitter, expr, operands);
  EndStepWithExpr(emitter, vertex::Map{expr}, {}, operands,
                  emitter.Fetch(place, *home));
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
                     absl::Span<const SourceId> operands, BufferId output) {
  const Layout layout = emitter.program().buffers[output].layout;
  for (const SourceId operand : operands) {
    inputs.push_back(FetchRepeated(emitter, operand, layout));
  }
  emitter.EndStep(Compute{std::move(vertex), std::move(inputs), {output}});
}

}  // namespace tilewright
