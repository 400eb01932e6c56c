#include "importer/ops/loops.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "importer/ops/formulas.h"
#include "importer/ops/trip_count.h"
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
  // A loop that stacks has an exact count.
  if (!stacks.empty()) results[0] = OrTrue(builder, std::nullopt);
  for (size_t i = 0; i < stacks.size(); ++i) {
    Value& result = results[1 + carried + i];
    result = ScatterRows(own_stacks[i], args[0], result, 0);
  }
  for (const Value& result : results) builder.AddOutput("", result);
  return builder.Finish();
}

// One trip of a loop, imported into a frame of its own.
class Trip {
 public:
  // With `fills`, each empty axis of an operand has one element instead.
  Trip(const Node& node, const LoopSpec& spec, std::optional<int64_t> trips,
       Step step, bool fills = false)
      : frame_(&node.frame()), in_{&frame_, frame_.Iteration(trips)} {
    auto input = [&](Value like, std::string_view name) {
      TensorType type = like.type();
      if (fills) std::ranges::replace(type.shape, 0, 1);
      return frame_.builder().Input(
          absl::StrCat(name, frame_.builder().graph().inputs().size() - 1),
          type);
    };
    in_.carried = spec.carried;
    for (const size_t i : spec.appended) in_.carried[i].tensors.clear();
    for (Item& item : in_.carried) {
      for (Value& tensor : item.tensors) tensor = input(tensor, "carried");
    }
    for (const Value& x : spec.fixed) {
      in_.fixed.push_back(fills && x.elements() == 0 ? input(x, "filled")
                                                     : frame_.Capture({x})[0]);
    }
    out_ = step(in_);
  }

  Frame& frame() { return frame_; }
  const StepInputs& in() const { return in_; }
  const StepOutputs& out() const { return out_; }

 private:
  Frame frame_;
  StepInputs in_;
  StepOutputs out_;
};

Value StackOf(Builder& builder, Value row, int64_t trips) {
  return Full(builder, {row.dtype()}, Join({{trips}, row.shape()}));
}

// The results of a loop that never runs. Even empty stacks have the shapes of
// what a trip would give, though a trip may index the very axis that is empty.
Items WithNoTrips(const Node& node, const LoopSpec& spec, Step step) {
  Items results = spec.carried;
  if (!spec.stacks) return results;
  auto trip = std::make_unique<Trip>(node, spec, 1, step);
  if (!trip->frame().builder().ok())
    trip = std::make_unique<Trip>(node, spec, 1, step, /*fills=*/true);
  if (const Builder& body = trip->frame().builder(); !body.ok())
    return {FailLike(body, node.builder())};
  for (const Value& row : trip->out().stacked)
    results.emplace_back(StackOf(node.builder(), row, 0));
  return results;
}

// Appends to `sequence` the rows of `stacks`, trip by trip.
void AppendRows(const Node& node, absl::Span<const Value> stacks,
                Item& sequence) {
  if (stacks.empty()) return;
  const int64_t trips = stacks[0].dim(0);
  if (std::ssize(sequence.tensors) + trips * std::ssize(stacks) >
      kMaxSequenceLength) {
    node.Refuse(absl::StrCat("it makes a sequence of over ", kMaxSequenceLength,
                             " tensors"));
    return;
  }
  if (sequence.tensors.empty()) sequence.dtype = stacks[0].dtype();
  for (int64_t trip = 0; trip < trips; ++trip) {
    for (const Value& stack : stacks) {
      node.Check(stack.dtype() == sequence.dtype, "a sequence of ",
                 sequence.dtype, " can't hold ", stack.dtype());
      sequence.tensors.push_back(Squeeze(Slice(stack, 0, trip, 1), {0}));
    }
  }
}

// Gives nothing if the step can't be the body of an op::Loop. What a trip
// appends to a sequence is stacked, like a scan output.
std::optional<Items> TryLoop(const Node& node, const LoopSpec& spec,
                             Step step) {
  // Exporters give a while loop a count that it will never reach.
  const bool over_limit = spec.trips > kMaxLoopTrips;
  std::optional<int64_t> trips = over_limit ? std::nullopt : spec.trips;
  Trip trip(node, spec, trips, step);
  Frame& frame = trip.frame();
  const StepOutputs& out = trip.out();
  if (const Builder& body = frame.builder(); !body.ok()) {
    if (!FailsAlways(body) ||
        (spec.go && node.Known(*spec.go).Get(0).ToInt() == 0))
      return std::nullopt;
    return Items{FailLike(body, node.builder())};
  }
  Items starts = spec.carried;
  Items next = out.carried;
  Values rows = out.stacked;
  for (const size_t i : spec.appended) {
    Append(rows, next[i].tensors);
    next[i] = starts[i] = trip.in().carried[i];
  }
  if (!HaveSameTypes(trip.in().carried, next)) return std::nullopt;
  if (over_limit && IsConstantTrue(node.frame(), spec.go) &&
      IsConstantTrue(frame, out.go)) {
    return Items{
        node.Refuse(absl::StrCat("it runs ", spec.trips.value_or(0),
                                 " times, but the limit is ", kMaxLoopTrips))};
  }
  const bool is_counted = trips && !rows.empty() &&
                          IsKnownTrue(frame, out.go) &&
                          IsKnownTrue(node.frame(), spec.go);
  Values outputs = {OrTrue(frame.builder(), out.go)};
  Append(outputs, TensorsOf(next));
  Append(outputs, rows);
  const absl::StatusOr<Graph> graph = frame.Finish(outputs);
  if (!graph.ok()) return std::nullopt;

  Builder& builder = node.builder();
  const Values carried = TensorsOf(starts);
  if (!rows.empty() && !is_counted) {
    Values operands = carried;
    Append(operands, frame.captured());
    trips = CountTrips(node, *graph, OrTrue(builder, spec.go), trips, operands,
                       carried.size());
    if (trips == 0) return WithNoTrips(node, spec, step);
  }
  Values stacks;
  for (const Value& row : rows)
    stacks.push_back(StackOf(builder, row, trips.value_or(0)));
  absl::StatusOr<Graph> body =
      CarryStacks(*graph, carried.size(), stacks, builder.origin());
  if (!body.ok()) return std::nullopt;
  // With stacks, the count has taken the condition into account.
  Values operands = {OrTrue(builder, rows.empty() ? spec.go : std::nullopt)};
  Append(operands, carried);
  Append(operands, stacks);
  Append(operands, frame.captured());
  const Values results = builder.AddMulti(
      op::Loop{trips, std::make_shared<const Graph>(*std::move(body))},
      operands);
  if (!node.ok()) return Items();
  Items items = WithTensors(starts, results);
  auto rest = absl::MakeSpan(results).subspan(carried.size());
  items.insert(items.end(), rest.begin(), rest.begin() + out.stacked.size());
  rest.remove_prefix(out.stacked.size());
  for (const size_t i : spec.appended) {
    const size_t each = out.carried[i].tensors.size();
    items[i] = spec.carried[i];
    AppendRows(node, rest.first(each), items[i]);
    rest.remove_prefix(each);
  }
  return items;
}

Items Unroll(const Node& node, const LoopSpec& spec, Step step) {
  Builder& builder = node.builder();
  StepOutputs state{spec.go, spec.carried};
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
    state =
        step({&node.frame(), Full(builder, Scalar::FromInt(DType::kI64, trip)),
              state.carried, spec.fixed});
    stacks.resize(state.stacked.size());
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push_back(Unsqueeze(state.stacked[i], 0));
    }
  }
  if (trip == 0 && node.ok()) return WithNoTrips(node, spec, step);
  for (const Values& stack : stacks)
    state.carried.emplace_back(Concat(stack, 0));
  return state.carried;
}

}  // namespace

bool FailsAlways(const Builder& body) {
  return absl::IsInvalidArgument(body.status());
}

Value FailLike(const Builder& body, Builder& outer) {
  outer.set_origin(body.origin());
  return outer.Fail(body.status());
}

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

Items Iterate(const Node& node, const LoopSpec& spec, Step step) {
  if (!node.ok()) return {};
  const bool trivial = spec.trips == 0 || (spec.trips == 1 && !spec.go);
  std::optional<Items> results;
  if (!trivial) results = TryLoop(node, spec, step);
  if (!results) results = Unroll(node, spec, step);
  return node.ok() ? *results : Items();
}

}  // namespace tilewright::importer
