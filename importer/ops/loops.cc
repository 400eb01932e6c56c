#include "importer/ops/loops.h"

#include <memory>
#include <utility>
#include <vector>

#include "importer/ops/formulas.h"
#include "ir/inline.h"

namespace tilewright::importer {
namespace {

constexpr int64_t kMaxUnrolledTrips = 4096;
constexpr int64_t kMaxUnrolledOps = 1 << 20;

Value OrTrue(Builder& builder, std::optional<Value> go) {
  return go ? *go : Filled(builder, DType::kBool, 1);
}

bool IsKnownTrue(Frame& frame, std::optional<Value> go) {
  if (!go) return true;
  const absl::StatusOr<Tensor> known = frame.Evaluate(*go);
  return known.ok() && known->Get(0).ToInt() != 0;
}

bool IsConstantTrue(Frame& frame, std::optional<Value> go) {
  return (!go || frame.StageOf(*go) == Stage::kConstant) &&
         IsKnownTrue(frame, go);
}

void Append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

// A step's graph takes (iteration, carried..., fixed...) and gives (go,
// carried..., stacked...). The body also carries a stack for each of the last.
absl::StatusOr<Graph> CarryStacks(const Graph& step, size_t carried,
                                  const Values& stacks, const Origin& origin) {
  Builder builder;
  builder.set_origin(origin);
  Values args;
  Values own_stacks;
  for (const ValueId id : step.inputs()) {
    args.push_back(builder.Input(step.input_name(id), step.type(id)));
    for (size_t i = 0; args.size() == 1 + carried && i < stacks.size(); ++i) {
      own_stacks.push_back(
          builder.Input(absl::StrCat("stack", i), stacks[i].type()));
    }
  }
  Values results = Inline(builder, step, args);
  for (size_t i = 0; i < stacks.size(); ++i) {
    Value& result = results[1 + carried + i];
    result = ScatterRows(own_stacks[i], args[0], result, 0);
  }
  for (const Value& result : results) builder.AddOutput("", result);
  return builder.Finish();
}

// Gives nothing if the step can't be the body of an op::Loop.
std::optional<Values> TryLoop(const Node& node, const LoopSpec& spec,
                              Step step) {
  if (spec.stacks && !(spec.trips && IsKnownTrue(node.frame(), spec.go))) {
    return std::nullopt;
  }
  // Exporters give a while loop a count that it will never reach.
  const bool over_limit = spec.trips > kMaxLoopTrips;
  const std::optional<int64_t> trips = over_limit ? std::nullopt : spec.trips;
  Frame frame(&node.frame());
  StepInputs in{&frame, frame.Iteration(trips)};
  for (const Value& value : spec.carried) {
    in.carried.push_back(frame.builder().Input(
        absl::StrCat("carried", in.carried.size()), value.type()));
  }
  in.fixed = frame.Capture(spec.fixed);
  const StepOutputs out = step(in);
  if (!std::ranges::equal(in.carried, out.carried, {}, &Value::type,
                          &Value::type) ||
      (spec.stacks && !IsKnownTrue(frame, out.go))) {
    return std::nullopt;
  }
  if (over_limit && (spec.stacks || (IsConstantTrue(node.frame(), spec.go) &&
                                     IsConstantTrue(frame, out.go)))) {
    return Values{
        node.Refuse(absl::StrCat("it runs ", spec.trips.value_or(0),
                                 " times, but the limit is ", kMaxLoopTrips))};
  }
  Values outputs = {OrTrue(frame.builder(), out.go)};
  Append(outputs, out.carried);
  Append(outputs, out.stacked);
  const absl::StatusOr<Graph> graph = frame.Finish(outputs);
  if (!graph.ok()) return std::nullopt;

  Builder& builder = node.builder();
  Values stacks;
  for (const Value& value : out.stacked) {
    stacks.push_back(Full(builder, {value.dtype()},
                          Join({{spec.trips.value_or(0)}, value.shape()})));
  }
  absl::StatusOr<Graph> body =
      CarryStacks(*graph, spec.carried.size(), stacks, builder.origin());
  if (!body.ok()) return std::nullopt;
  // Stacking has already taken the condition to be true.
  Values operands = {OrTrue(builder, spec.stacks ? std::nullopt : spec.go)};
  Append(operands, spec.carried);
  Append(operands, stacks);
  Append(operands, frame.captured());
  return builder.AddMulti(
      op::Loop{trips, std::make_shared<const Graph>(*std::move(body))},
      operands);
}

Values Unroll(const Node& node, const LoopSpec& spec, Step step) {
  Builder& builder = node.builder();
  StepOutputs state{spec.go, spec.carried};
  auto run = [&](int64_t trip) {
    return step({&node.frame(),
                 Full(builder, Scalar::FromInt(DType::kI64, trip)),
                 state.carried, spec.fixed});
  };
  std::vector<Values> stacks;
  int64_t trip = 0;
  for (; node.ok() && trip != spec.trips &&
         (!state.go || node.Known(*state.go).Get(0).ToInt() != 0);
       ++trip) {
    if (trip == kMaxUnrolledTrips ||
        builder.graph().ops().size() > kMaxUnrolledOps) {
      node.Refuse(absl::StrCat(
          "its shapes depend on the iteration, so it must be unrolled, but it "
          "has not ended after ",
          trip, " iterations"));
    }
    state = run(trip);
    stacks.resize(state.stacked.size());
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push_back(Unsqueeze(state.stacked[i], 0));
    }
  }
  // Even empty stacks have the shapes of what a step would give.
  if (trip == 0 && spec.stacks) {
    for (const Value& value : run(0).stacked) {
      stacks.push_back({Slice(Unsqueeze(value, 0), 0, 0, 0)});
    }
  }
  for (const Values& stack : stacks) state.carried.push_back(Concat(stack, 0));
  return state.carried;
}

}  // namespace

Value StepInputs::Element(Value sequence) const {
  const Dims shape = SubShape(sequence, 1);
  if (sequence.elements() == 0) {
    return Full(frame->builder(), {sequence.dtype()}, shape);
  }
  if (frame->StageOf(iteration) != Stage::kConstant) {
    return GatherRows(sequence, iteration, 0);
  }
  const int64_t trip = frame->Evaluate(iteration).value().Get(0).ToInt();
  return Reshape(Slice(sequence, 0, trip, 1), shape);
}

Values Iterate(const Node& node, const LoopSpec& spec, Step step) {
  if (!node.ok()) return {};
  const bool trivial = spec.trips == 0 || (spec.trips == 1 && !spec.go);
  std::optional<Values> results;
  if (!trivial) results = TryLoop(node, spec, step);
  if (!results) results = Unroll(node, spec, step);
  return node.ok() ? *results : Values();
}

}  // namespace tilewright::importer
