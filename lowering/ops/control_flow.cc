#include "lowering/ops/control_flow.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "lowering/ops/elementwise.h"
#include "lowering/placement.h"

namespace tilewright {
namespace {

static_assert(kMaxRepeats == kMaxLoopTrips);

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

// Adds exchanges of `values` into new buffers, and gives those.
std::vector<BufferId> CopyToNew(Emitter& emitter,
                                absl::Span<const SourceId> values) {
  std::vector<BufferId> buffers;
  for (const SourceId value : values) {
    buffers.push_back(emitter.NewBuffer(BufferKind::kActivation,
                                        emitter.type(value).dtype,
                                        LayoutFor(emitter, {value})));
    emitter.Copy(value, buffers.back());
  }
  return buffers;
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
  ABSL_ASSIGN_OR_RETURN(const Sources yes, lower(*op.then_body, inputs));
  const std::vector<BufferId> results = CopyToNew(emitter, yes);
  const int64_t to_end = emitter.EndStep(std::nullopt, Jump());
  Land(emitter, to_else);
  ABSL_ASSIGN_OR_RETURN(const Sources no, lower(*op.else_body, inputs));
  for (size_t i = 0; i < no.size(); ++i) emitter.Copy(no[i], results[i]);
  emitter.EndStep();
  Land(emitter, to_end);
  return ReadAll(emitter, results);
}

absl::StatusOr<Sources> EmitLoop(Emitter& emitter, const op::Loop& op,
                                 const Sources& operands, BodyLowering lower) {
  const BufferId counter = EmitScalar(emitter, Scalar::FromInt(DType::kI64, 0));
  // The go flag, then the carried values.
  const std::vector<BufferId> state = CopyToNew(
      emitter, absl::MakeSpan(operands).first(op.body->outputs().size()));
  const int64_t head = emitter.EndStep() + 1;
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
  ABSL_ASSIGN_OR_RETURN(Sources next, lower(*op.body, inputs));
  // The last step overwrites the state, so what is a view of it is saved first.
  auto is_state = [&](BufferId id) {
    return id == counter || absl::c_linear_search(state, id);
  };
  for (size_t i = 0; i < next.size(); ++i) {
    if (next[i] != current[i] &&
        absl::c_any_of(emitter.program().BuffersOf(next[i]), is_state)) {
      const Layout layout = emitter.program().buffers[state[i]].layout;
      next[i] = emitter.Read(Materialise(emitter, next[i], layout));
    }
  }
  for (size_t i = 0; i < next.size(); ++i) {
    if (next[i] != current[i]) emitter.Copy(next[i], state[i]);
  }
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
