#include "transforms/memory/schedule.h"

#include <algorithm>
#include <queue>
#include <tuple>

#include "transforms/memory/replay.h"
#include "transforms/memory/scheduler.h"

namespace tilewright {
namespace {

// A result of no more bytes can wait for long at no cost.
constexpr int64_t kSmall = 1024;

// Stages wait for each other's messages, so these keep their order. Replicas
// all run one program, which may have its all-to-alls in any order.
bool UsesChannels(const Op& op) {
  return op.Is<op::Put>() || op.Is<op::Get>() ||
         std::ranges::any_of(BodiesOf(op.attrs), [](const GraphRef& body) {
           return HasOpOf<op::Put, op::Get>(*body);
         });
}

// `ops` are the working ops, in a valid order.
ScheduleProblem ProblemOf(const Graph& graph, const Footprint& footprint,
                          const std::vector<const Op*>& ops) {
  ScheduleProblem problem(ops.size());
  IdVector<OpId, int> nodes(graph.ops().size());
  IdVector<ValueId, std::vector<int>> readers(graph.value_count());
  int last_link = -1;
  for (int i = 0; i < std::ssize(ops); ++i) {
    const Op& op = *ops[i];
    ScheduleNode& node = problem[nodes[op.id] = i];
    for (const ValueId result : op.results)
      node.bytes += footprint.bytes(result);
    // An update in place comes after the readers of the old value.
    if (const ValueId old = footprint.overwritten(op.id); old.valid())
      node.after = readers[old];
    if (UsesChannels(op)) {
      if (last_link >= 0) node.after.push_back(last_link);
      last_link = i;
    }
    for (const ValueId root : footprint.ReadsOf(op)) {
      const Op& producer = graph.producer(root);
      readers[root].push_back(i);
      if (Footprint::Works(producer)) node.reads.push_back(nodes[producer.id]);
    }
    std::ranges::sort(node.reads);
    node.reads.erase(std::ranges::unique(node.reads).begin(), node.reads.end());
  }
  return problem;
}

// Ops go in their own order, but the cheap ones that only lead to outputs go as
// soon as they can. So each weight is updated, and its gradient freed, at once.
std::vector<const Op*> UpdatesFirst(const ScheduleProblem& problem,
                                    const std::vector<const Op*>& ops) {
  std::vector<bool> is_late(ops.size());
  std::vector<std::vector<int>> later(ops.size());
  std::vector<size_t> waits(ops.size());
  using Entry = std::tuple<bool, int64_t, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  // What needs no large result of another op would only hold its own for long.
  std::vector<bool> is_fed(ops.size());
  for (size_t i = 0; i < ops.size(); ++i) {
    for (const int other : problem[i].reads) {
      is_fed[i] =
          is_fed[i] || (problem[other].bytes * 4 >= problem[i].bytes &&
                        (is_fed[other] || !ops[other]->Is<op::Remote>()));
    }
  }
  for (int i = static_cast<int>(ops.size()) - 1; i >= 0; --i) {
    const Op& op = *ops[i];
    is_late[i] = is_late[i] || !(op.Is<op::Map>() || op.Is<op::Reduce>() ||
                                 op.Is<op::Remote>() || op.Is<op::Send>() ||
                                 op.Is<op::Put>() || op.Is<op::Get>());
    for (const int other : problem[i].reads) {
      is_late[other] = is_late[other] || is_late[i];
      later[other].push_back(i);
    }
    for (const int other : problem[i].after) later[other].push_back(i);
    waits[i] = problem[i].reads.size() + problem[i].after.size();
  }
  auto offer = [&](int i) {
    if (waits[i] > 0) return;
    const bool late = is_late[i] || (problem[i].bytes > kSmall && !is_fed[i]);
    // The largest updates go last, when the others' gradients have made room.
    ready.emplace(late, is_late[i] ? 0 : problem[i].bytes, i);
  };
  for (int i = 0; i < std::ssize(ops); ++i) offer(i);
  std::vector<const Op*> order;
  while (!ready.empty()) {
    const int node = std::get<int>(ready.top());
    ready.pop();
    order.push_back(ops[node]);
    for (const int other : later[node]) --waits[other], offer(other);
  }
  return order;
}

std::vector<const Op*> WorkingOps(const Graph& graph) {
  std::vector<const Op*> ops;
  for (const Op& op : graph.ops()) {
    if (Footprint::Works(op)) ops.push_back(&op);
  }
  return ops;
}

// Rebuilds a graph with `ops` in this order, and with its bodies rewritten.
absl::StatusOr<Graph> Reordered(
    const Graph& graph, const Footprint& footprint,
    const std::vector<const Op*>& ops, const std::vector<int>& order,
    absl::FunctionRef<absl::StatusOr<Graph>(const Graph&, int64_t)> rewrite) {
  Replay replay(graph, footprint);
  for (const int node : order) {
    const Op& op = *ops[node];
    ABSL_ASSIGN_OR_RETURN(const OpAttrs attrs,
                          WithBodies(op, [&](const Graph& body) {
                            return rewrite(body, CarriedBy(op));
                          }));
    replay.Run(op, attrs, op.origin);
  }
  return replay.Finish();
}

// The all-to-alls, what follows from them, and the cheap ops that only feed
// them.
std::vector<bool> AroundCollectives(const ScheduleProblem& problem,
                                    const std::vector<const Op*>& ops) {
  std::vector<bool> follows(ops.size());
  for (size_t i = 0; i < ops.size(); ++i) {
    follows[i] = ops[i]->Is<op::AllToAll>() ||
                 std::ranges::any_of(problem[i].reads,
                                     [&](int other) { return follows[other]; });
  }
  std::vector<bool> around(ops.size());
  std::vector<bool> feeds(ops.size());
  std::vector<bool> feeds_others(ops.size());
  for (size_t i = ops.size(); i-- > 0;) {
    const bool is_feeder =
        ops[i]->Is<op::AllToAll>() ||
        (feeds[i] && !feeds_others[i] && !IsProduct(*ops[i]));
    around[i] = follows[i] || is_feeder;
    for (const int other : problem[i].reads)
      (is_feeder ? feeds : feeds_others)[other] = true;
  }
  return around;
}

}  // namespace

absl::StatusOr<Graph> ScheduleOps(const Graph& graph, int64_t carried) {
  const Footprint footprint(graph, carried);
  std::vector<const Op*> ops = WorkingOps(graph);
  if (carried > 0) ops = UpdatesFirst(ProblemOf(graph, footprint, ops), ops);
  return Reordered(graph, footprint, ops,
                   Schedule(ProblemOf(graph, footprint, ops)), ScheduleOps);
}

absl::StatusOr<Graph> OverlapCollectives(
    const Graph& graph, int64_t carried,
    absl::FunctionRef<Durations(const Graph&, const Op&)> durations_of) {
  const Footprint footprint(graph, carried);
  const std::vector<const Op*> ops = WorkingOps(graph);
  const ScheduleProblem problem = ProblemOf(graph, footprint, ops);
  std::vector<Durations> durations;
  for (const Op* op : ops) {
    durations.push_back(durations_of(graph, *op));
    if (!op->Is<op::AllToAll>()) durations.back().transfer = 0;
  }
  return Reordered(
      graph, footprint, ops,
      HideLatency(problem, durations, AroundCollectives(problem, ops)),
      [&](const Graph& body, int64_t own) {
        return OverlapCollectives(body, own, durations_of);
      });
}

}  // namespace tilewright
