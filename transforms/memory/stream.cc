#include "transforms/memory/stream.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "transforms/bodies.h"
#include "transforms/memory/replay.h"

namespace tilewright {
namespace {

// Smaller tensors would pay mostly for the latency.
constexpr int64_t kMinBytes = 4096;
// A gather that can't stream rows takes its whole table at once, and so frees
// less than it seems to.
constexpr double kTablePenalty = 1.5;

ValueId InputFor(const Op& op, const Graph& body, size_t operand) {
  return body.inputs()[operand - FirstInputOperand(op)];
}

bool IsCarried(const Op& op, size_t operand) {
  return operand > 0 && std::cmp_less(operand, CarriedBy(op));
}

double ShareRead(const Graph& graph, const Op& op, ValueId operand) {
  if (!op.Is<op::Gather>() || op.operands[0] != operand) return 1;
  if (!CanStreamRows(graph, op)) return kTablePenalty;
  return static_cast<double>(graph.type(op.results[0]).elements()) /
         static_cast<double>(graph.type(operand).elements());
}

// Whether an op makes something that only loops read, on every trip.
bool IsMadeForLoop(const Graph& graph, const Op& op) {
  if (!op.Is<op::Map>()) return false;
  const ValueId result = op.results[0];
  return !graph.is_output(result) &&
         std::ranges::all_of(graph.users(result), [&](OpId id) {
           const Op& user = graph.op(id);
           return user.Is<op::Loop>() &&
                  std::ranges::find(user.operands, result) -
                          user.operands.begin() >=
                      CarriedBy(user);
         });
}

// How often one run of the graph reads or writes all of `value`.
double PassesOver(const Graph& graph, ValueId value) {
  double passes = 0;
  std::vector<std::pair<ValueId, double>> found = {{value, 1}};
  for (size_t next = 0; next < found.size(); ++next) {
    const auto [view, share] = found[next];
    OpId last;
    for (const OpId user : graph.users(view)) {
      if (std::exchange(last, user) == user) continue;
      const Op& op = graph.op(user);
      for (size_t i = 1; i < op.operands.size(); ++i) {
        if (op.operands[i] != view) continue;
        for (const GraphRef& body : BodiesOf(op.attrs))
          passes +=
              share * TripsOf(op) * PassesOver(*body, InputFor(op, *body, i));
        if (!IsCarried(op, i)) continue;
        passes += share * TripsOf(op);
        found.emplace_back(op.results[i - 1], share);
      }
      if (!IsView(op.attrs)) {
        if (!HasBodies(op)) passes += share * ShareRead(graph, op, view);
        continue;
      }
      for (const ValueId result : op.results) {
        // A few views of views are enough to tell.
        if (found.size() > 256) break;
        found.emplace_back(
            result,
            share *
                std::min(1.0,
                         static_cast<double>(graph.type(result).elements()) /
                             static_cast<double>(graph.type(view).elements())));
      }
    }
  }
  return passes;
}

void Find(const Graph& graph, double runs, std::vector<Streamable>& found) {
  auto add = [&](ValueId value, double writes) {
    const int64_t bytes = graph.type(value).packed_bytes();
    if (bytes >= kMinBytes && !IsHeldRemotely(graph, value))
      found.push_back({&graph, value, bytes,
                       runs * static_cast<double>(bytes) *
                           (writes + PassesOver(graph, value))});
  };
  absl::flat_hash_set<ValueId> starts;
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Constant>()) add(op.results[0], 0);
    if (IsMadeForLoop(graph, op)) add(op.results[0], 1);
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (IsCarried(op, i) &&
          graph.producer(op.operands[i]).Is<op::Broadcast>() &&
          starts.insert(op.operands[i]).second) {
        add(op.operands[i], 1);
        // Equal sums may start from one value.
        if (!found.empty() && found.back().value == op.operands[i] &&
            found.back().graph == &graph)
          found.back().bytes *= std::ranges::count(op.operands, op.operands[i]);
      }
    }
    for (const GraphRef& body : BodiesOf(op.attrs))
      Find(*body, runs * TripsOf(op), found);
  }
}

using Chosen = absl::flat_hash_set<std::pair<const Graph*, ValueId>>;

// Marks the chosen tensors, and the inputs that `arrive` in remote memory.
absl::StatusOr<Graph> Mark(const Graph& graph, const Chosen& chosen,
                           const absl::flat_hash_set<ValueId>& arrive) {
  Builder builder;
  IdVector<ValueId, Value> values(graph.value_count());
  IdVector<ValueId, bool> remote(graph.value_count());
  for (const Op& op : graph.ops()) {
    builder.set_origin(op.origin);
    Values operands;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const ValueId operand = op.operands[i];
      operands.push_back(values[operand]);
      if (!IsCarried(op, i)) continue;
      const Op& producer = graph.producer(operand);
      const bool starts =
          producer.Is<op::Broadcast>() && chosen.contains({&graph, operand});
      if (starts)
        operands.back() = builder.Add(op::Remote(), {operands.back()});
      // A loop can't overwrite a constant, so it carries a copy on the tiles.
      remote[op.results[i - 1]] =
          starts || (remote[operand] && !producer.Is<op::Constant>());
    }
    ABSL_ASSIGN_OR_RETURN(
        const OpAttrs attrs, WithBodies(op, [&](const Graph& body) {
          absl::flat_hash_set<ValueId> inputs;
          for (size_t i = 1; i < op.operands.size(); ++i) {
            if (remote[IsCarried(op, i) ? op.results[i - 1] : op.operands[i]])
              inputs.insert(InputFor(op, body, i));
          }
          return Mark(body, chosen, inputs);
        }));
    const Values results = builder.AddMulti(attrs, operands);
    ABSL_RETURN_IF_ERROR(builder.status());
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId result = op.results[i];
      values[result] = results[i];
      if (!op.Is<op::Broadcast>() &&
          (arrive.contains(result) || chosen.contains({&graph, result}))) {
        values[result] = builder.Add(op::Remote(), {results[i]});
        remote[result] = true;
      }
    }
  }
  for (const auto& [name, value] : graph.outputs())
    builder.AddOutput(name, values[value]);
  return builder.Finish();
}

}  // namespace

std::vector<Streamable> FindStreamable(const Graph& graph) {
  std::vector<Streamable> found;
  for (int64_t i = 0; i < graph.state_count(); ++i) {
    const ValueId input = graph.inputs()[i];
    const int64_t bytes = graph.type(input).packed_bytes();
    const Op& writer = graph.producer(graph.outputs()[i].value);
    const double writes =
        writer.Is<op::Input>() || writer.Is<op::Loop>() ? 0 : 1;
    if (bytes >= kMinBytes && !IsHeldRemotely(graph, input))
      found.push_back(
          {&graph, input, bytes,
           static_cast<double>(bytes) * (writes + PassesOver(graph, input))});
  }
  Find(graph, 1, found);
  // Steps of the golden ratio visit equal tensors in an order of which any
  // start is spread evenly. The layers between then compute while the next is
  // fetched.
  std::vector<std::tuple<double, int64_t, double, size_t>> keys;
  for (const Streamable& one : found) {
    keys.emplace_back(
        one.traffic / static_cast<double>(one.bytes), -one.bytes,
        std::fmod(static_cast<double>(keys.size() + 1) * std::numbers::phi, 1),
        keys.size());
  }
  std::ranges::sort(keys);
  std::vector<Streamable> sorted;
  sorted.reserve(keys.size());
  for (const auto& key : keys) sorted.push_back(found[std::get<size_t>(key)]);
  return sorted;
}

std::vector<Streamable> FindWeights(const Graph& graph) {
  std::vector<Streamable> found = FindStreamable(graph);
  std::erase_if(found, [](const Streamable& one) {
    const Op& producer = one.graph->producer(one.value);
    return !producer.Is<op::Constant>() && !producer.Is<op::Input>();
  });
  return found;
}

absl::StatusOr<Graph> StreamTensors(const Graph& graph,
                                    absl::Span<const Streamable> tensors) {
  Chosen chosen;
  for (const Streamable& one : tensors) chosen.emplace(one.graph, one.value);
  return Mark(graph, chosen, {});
}

}  // namespace tilewright
