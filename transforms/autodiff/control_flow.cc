#include "transforms/autodiff/control_flow.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backend/host/evaluator.h"
#include "ir/inline.h"
#include "transforms/known_values.h"
#include "transforms/matching.h"
#include "transforms/remove_dead.h"

namespace tilewright::autodiff {
namespace {

using ValueSpan = absl::Span<const Value>;
using Positions = std::vector<size_t>;

Values Joined(std::initializer_list<ValueSpan> lists) {
  Values all;
  for (const ValueSpan list : lists) {
    all.insert(all.end(), list.begin(), list.end());
  }
  return all;
}

Values Pick(ValueSpan values, const Positions& positions) {
  Values picked;
  for (const size_t i : positions) picked.push_back(values[i]);
  return picked;
}

// A list of `size`, with `values` at `positions` and zeros elsewhere.
Values Place(ValueSpan values, const Positions& positions, size_t size) {
  Values placed(size);
  for (size_t i = 0; i < positions.size(); ++i)
    placed[positions[i]] = values[i];
  return placed;
}

Positions PositionsWhere(size_t begin, size_t end,
                         absl::FunctionRef<bool(size_t)> holds) {
  Positions positions;
  for (size_t i = begin; i < end; ++i) {
    if (holds(i)) positions.push_back(i);
  }
  return positions;
}

Value Index(Builder& builder, int64_t value) {
  return Full(builder, Scalar::FromInt(DType::kI64, value));
}

Value True(Builder& builder) {
  return Full(builder, Scalar::FromInt(DType::kBool, 1));
}

// A graph without dead ops, whose inputs have the types of `like`. Null after
// an error, which goes to `outer`.
GraphRef BuildBody(Builder& outer, ValueSpan like,
                   absl::FunctionRef<Values(Builder&, ValueSpan)> fill) {
  if (!outer.ok()) return nullptr;
  Builder builder;
  builder.set_origin(outer.origin());
  Values inputs;
  for (const Value x : like) inputs.push_back(builder.Input("", x.type()));
  for (const Value x : fill(builder, inputs)) builder.AddOutput("", x);
  absl::StatusOr<Graph> graph = builder.Finish();
  if (graph.ok()) graph = RemoveDead(*graph);
  if (graph.ok()) return std::make_shared<Graph>(*std::move(graph));
  outer.Fail(graph.status());
  return nullptr;
}

// Adds `loop` with more carried values, and gives their last values. `update`
// takes the inputs of the old body, and the new values.
Values AddExtendedLoop(const op::Loop& loop, ValueSpan operands, ValueSpan more,
                       absl::FunctionRef<Values(ValueSpan, ValueSpan)> update) {
  Builder& builder = operands[0].builder();
  const size_t state = loop.body->outputs().size();
  const Values all =
      Joined({operands.first(state), more, operands.subspan(state)});
  const GraphRef body = BuildBody(
      builder, Joined({{Index(builder, 0)}, ValueSpan(all).subspan(1)}),
      [&](Builder& inner, ValueSpan in) {
        const Values args =
            Joined({in.first(state), in.subspan(state + more.size())});
        const Values updated = update(args, in.subspan(state, more.size()));
        return Joined({Inline(inner, *loop.body, args), updated});
      });
  const Values results = builder.AddMulti(op::Loop{loop.trips, body}, all);
  if (!builder.ok()) return {more.begin(), more.end()};
  return {results.end() - std::ssize(more), results.end()};
}

// Runs what decides the loop's condition, if that needs only constants.
std::optional<int64_t> CountTrips(const op::Loop& loop, const Site& site) {
  KnownValues known(site.builder());
  Builder builder;
  Values operands;
  for (const Value x : site.operands) {
    std::optional<Parameter> tensor;
    if (IsSmall(x.type()) && known.FactsOf(x).affordable) {
      tensor = known.Compute(x);
    }
    operands.push_back(tensor ? builder.Constant(*tensor)
                              : builder.Input("", x.type()));
  }
  const Values count = AddExtendedLoop(
      loop, operands, {Index(builder, 0)},
      [](ValueSpan, ValueSpan trips) { return Values{trips[0] + 1}; });
  builder.AddOutput("", count[0]);
  const Graph counter = RemoveDead(builder.Finish().value()).value();
  if (std::ranges::any_of(counter.inputs(), [&](ValueId id) {
        return !counter.users(id).empty();
      })) {
    return std::nullopt;
  }
  Builder closed;
  closed.AddOutput("",
                   Inline(closed, counter, Values(counter.inputs().size()))[0]);
  const auto trips = Evaluate(closed.Finish().value(), {});
  if (!trips.ok()) return std::nullopt;
  return trips->front().Get(0).ToInt();
}

// One trip of a loop, backwards. Positions count among the loop's operands.
struct Trip {
  // The carried values that have a gradient, and the fixed ones that want one.
  Positions tracked;
  // Takes the inputs of the loop's body, then the tracked gradients after that
  // trip. Gives those before it. A fixed value's is a running sum.
  GraphRef graph;
};

Trip ReverseTrip(const op::Loop& loop, const Site& site, Pullback pullback) {
  const size_t state = loop.body->outputs().size();
  const size_t count = site.operands.size();
  const Positions targets = PositionsWhere(1, count, [&](size_t i) {
    return i < state ? CarriesGradient(site.operands[i].dtype())
                     : site.wants(i);
  });
  std::vector<bool> tracked(count);
  for (const size_t i : targets) {
    tracked[i] = i >= state || !IsZero(site.gradients[i - 1]);
  }
  Values like = site.operands;
  like[0] = Index(site.builder(), 0);
  Trip trip;
  auto fill = [&](Builder& inner, ValueSpan in) {
    const Values after = Place(in.subspan(count), trip.tracked, count);
    const Values outputs = Inline(inner, *loop.body, in.first(count));
    Values before =
        Place(pullback(inner, outputs, Joined({ValueSpan(after).first(state)}),
                       Pick(in, targets)),
              targets, count);
    for (const size_t i : targets) {
      if (!IsZero(before[i])) tracked[i] = true;
      if (i >= state) Accumulate(before[i], after[i]);
      before[i] = OrZeros(before[i], in[i]);
    }
    return Pick(before, trip.tracked);
  };
  // A gradient can take several trips to reach a carried value.
  do {
    trip.tracked =
        PositionsWhere(1, count, [&](size_t i) -> bool { return tracked[i]; });
    trip.graph = BuildBody(site.builder(),
                           Joined({like, Pick(like, trip.tracked)}), fill);
  } while (std::ranges::count(tracked, true) > std::ssize(trip.tracked));
  return trip;
}

// For each of the carried values at `positions`, a table with a row for its
// value before each trip.
Values StackCarried(const op::Loop& loop, const Site& site, int64_t trips,
                    const Positions& positions) {
  if (positions.empty()) return {};
  Values empty;
  for (const Value x : Pick(site.operands, positions)) {
    empty.push_back(
        Zeros(site.builder(), {x.dtype(), {1, trips, x.elements()}}));
  }
  auto push = [&](ValueSpan args, ValueSpan stacks) {
    Values pushed;
    for (const Value x : Pick(args, positions)) {
      pushed.push_back(x.builder().Add(
          op::Scatter(), {stacks[pushed.size()], Reshape(args[0], {1, 1}),
                          Reshape(x, {1, 1, x.elements()})}));
    }
    return pushed;
  };
  return AddExtendedLoop({trips, loop.body}, site.operands, empty, push);
}

}  // namespace

Values Backward(const op::If& branch, const Site& site, Pullback pullback) {
  const size_t count = site.operands.size();
  const Positions wanted =
      PositionsWhere(1, count, [&](size_t i) { return site.wants(i); });
  const Positions seeded =
      PositionsWhere(0, site.results.size(),
                     [&](size_t i) { return !IsZero(site.gradients[i]); });
  const Values operands = Joined({site.operands, Pick(site.gradients, seeded)});
  auto reverse = [&](const Graph& body) {
    auto fill = [&](Builder& inner, ValueSpan in) {
      const ValueSpan args = in.first(count - 1);
      const Values targets = Pick(Joined({{Value()}, args}), wanted);
      Values gradients = pullback(
          inner, Inline(inner, body, args),
          Place(in.subspan(count - 1), seeded, site.results.size()), targets);
      std::ranges::transform(gradients, targets, gradients.begin(), OrZeros);
      return gradients;
    };
    return BuildBody(site.builder(), ValueSpan(operands).subspan(1), fill);
  };
  const Values gradients = site.builder().AddMulti(
      op::If{reverse(*branch.then_body), reverse(*branch.else_body)}, operands);
  return site.builder().ok() ? Place(gradients, wanted, count) : Values();
}

Values Backward(const op::Loop& loop, const Site& site, Pullback pullback) {
  Builder& builder = site.builder();
  if (HasOpOf<op::Send>(*loop.body))
    return site.Refuse("its body writes to the host");
  const std::optional<int64_t> trips = CountTrips(loop, site);
  if (!trips) return site.Refuse("its trip count depends on the data");
  Values last = Joined({{Value()}, site.gradients});
  if (*trips == 0) return last;
  const Trip trip = ReverseTrip(loop, site, pullback);
  if (!builder.ok()) return {};

  // The gradient never reads a value that only collects results, so stacking
  // takes memory in proportion to the trips, and not to their square.
  const size_t state = last.size();
  const size_t count = site.operands.size();
  const Positions stacked = PositionsWhere(1, state, [&](size_t i) {
    return !trip.graph->users(trip.graph->inputs()[i]).empty();
  });
  last.resize(count);
  for (const size_t i : trip.tracked) {
    last[i] = OrZeros(last[i], site.operands[i]);
  }
  const Values operands = Joined({Pick(last, trip.tracked),
                                  StackCarried(loop, site, *trips, stacked),
                                  ValueSpan(site.operands).subspan(state)});
  auto fill = [&](Builder& inner, ValueSpan in) {
    const ValueSpan after = in.subspan(1, trip.tracked.size());
    const ValueSpan stacks = in.subspan(1 + after.size(), stacked.size());
    Values args(state);
    args[0] = Index(inner, *trips - 1) - in[0];
    for (size_t i = 0; i < stacked.size(); ++i) {
      args[stacked[i]] = Reshape(
          inner.Add(op::Gather(), {stacks[i], Reshape(args[0], {1, 1})}),
          site.operands[stacked[i]].shape());
    }
    const Values before = Inline(inner, *trip.graph,
                                 Joined({args, in.last(count - state), after}));
    return Joined({{True(inner)}, before});
  };
  const GraphRef body =
      BuildBody(builder, Joined({{Index(builder, 0)}, operands}), fill);
  const Values first = builder.AddMulti(op::Loop{trips, body},
                                        Joined({{True(builder)}, operands}));
  return builder.ok() ? Place(first, trip.tracked, count) : Values();
}

}  // namespace tilewright::autodiff
