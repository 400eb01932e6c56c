#include "lowering/ops/control_flow.h"

#include <algorithm>

#include "lowering/ops/elementwise.h"
#include "lowering/placement.h"

namespace tilewright {
namespace {

// Keeps the estimate of nested loops from overflow.
constexpr int64_t kMaxAssumedRuns = int64_t{1} << 32;

// Ends a step with a jump forward, which Land completes.
int64_t JumpUnless(Emitter& emitter, SourceId condition) {
  const BufferId flag =
      emitter.Fetch(condition, LayoutFor(emitter, {condition}));
  return emitter.EndStep(std::nullopt, Jump{.unless = flag});
}

void Land(Emitter& emitter, int64_t jump) {
  std::vector<Step>& steps = emitter.program().steps;
  steps[jump].jump =
      Jump{steps[jump].jump.value_or(Jump()).unless, std::ssize(steps)};
}

BufferId CopyToNew(Emitter& emitter, SourceId value) {
  return Materialise(emitter, value, LayoutFor(emitter, {value}));
}

Sources ReadAll(Emitter& emitter, absl::Span<const BufferId> buffers) {
  Sources sources;
  for (const BufferId buffer : buffers) sources.push_back(emitter.Read(buffer));
  return sources;
}

}  // namespace

absl::StatusOr<Sources> EmitIf(Emitter& emitter, const op::If& op,
                               const Sources& operands, BodyLowering lower) {
  const Sources inputs(operands.begin() + 1, operands.end());
  const int64_t to_else = JumpUnless(emitter, operands[0]);
  ABSL_ASSIGN_OR_RETURN(const Sources yes, lower(*op.then_body, inputs, {}));
  std::vector<BufferId> results;
  for (const SourceId value : yes) {
    results.push_back(emitter.IsOnHost(value) ? emitter.BufferOf(value)
                                              : CopyToNew(emitter, value));
  }
  const int64_t to_end = emitter.EndStep(std::nullopt, Jump());
  Land(emitter, to_else);
  ABSL_ASSIGN_OR_RETURN(const Sources no, lower(*op.else_body, inputs, {}));
  for (size_t i = 0; i < no.size(); ++i) {
    if (!emitter.IsOnHost(no[i])) CopyInto(emitter, no[i], results[i]);
  }
  Land(emitter, to_end);
  return ReadAll(emitter, results);
}

Layer OwnerOf(const op::Loop& op, size_t operand) {
  const Graph& body = *op.body;
  const ValueId input = body.inputs()[operand];
  const Op& owner = operand < body.outputs().size()
                        ? body.producer(body.outputs()[operand].value)
                    : body.users(input).empty() ? body.producer(input)
                                                : body.op(body.users(input)[0]);
  return LayerOf(owner);
}

absl::StatusOr<Sources> EmitLoop(Emitter& emitter, const op::Loop& op,
                                 const Sources& operands,
                                 absl::FunctionRef<bool(size_t)> may_overwrite,
                                 BodyLowering lower) {
  const BufferId counter = EmitScalar(emitter, Scalar::FromInt(DType::kI64, 0));
  const Layer own =
      emitter.program().layers[emitter.program().buffers[counter].layer];
  std::vector<BufferId> state;  // The go flag, then the carried values.
  for (size_t i = 0; i < op.body->outputs().size(); ++i) {
    const bool in_place =
        emitter.IsOnHost(operands[i]) ||
        (i > 0 && may_overwrite(i) && emitter.BufferOf(operands[i]).valid());
    if (i > 0 && !in_place) emitter.set_layer(OwnerOf(op, i));
    state.push_back(in_place ? emitter.BufferOf(operands[i])
                             : CopyToNew(emitter, operands[i]));
  }
  emitter.set_layer(own);
  const int64_t head = std::ssize(emitter.program().steps);
  const Sources current = ReadAll(emitter, state);

  const int64_t outer_runs = emitter.runs();
  const int64_t trips = op.trips.value_or(1);
  emitter.set_runs(std::min(outer_runs * (trips + 1), kMaxAssumedRuns));
  Sources inputs = operands;
  std::ranges::copy(current, inputs.begin());
  inputs[0] = emitter.Read(counter);
  SourceId go = current[0];
  if (op.trips) {
    Expr more;
    const int below =
        more.Add({Fn::kLt,
                  DType::kBool,
                  {more.Arg(0, DType::kI64),
                   more.Const(Scalar::FromInt(DType::kI64, trips))}});
    more.Add({Fn::kAnd, DType::kBool, {below, more.Arg(1, DType::kBool)}});
    go = EmitMap(emitter, more, {inputs[0], go});
  }
  const int64_t to_end = JumpUnless(emitter, go);

  emitter.set_runs(std::min(outer_runs * trips, kMaxAssumedRuns));
  ABSL_RETURN_IF_ERROR(lower(*op.body, inputs, state).status());
  Expr increment;
  increment.Add({Fn::kAdd,
                 DType::kI64,
                 {increment.Arg(0, DType::kI64),
                  increment.Const(Scalar::FromInt(DType::kI64, 1))}});
  emitter.EndStep(Compute{vertex::Map{increment}, {counter}, {counter}},
                  Jump{.to = head});
  Land(emitter, to_end);
  emitter.set_runs(outer_runs);
  return Sources(current.begin() + 1, current.end());
}

}  // namespace tilewright
