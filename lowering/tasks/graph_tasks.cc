#include "lowering/tasks/graph_tasks.h"

#include <algorithm>
#include <limits>

#include "ir/footprint.h"
#include "lowering/tasks/carried.h"

namespace tilewright {
namespace {

constexpr int64_t kAtOnce = std::numeric_limits<int32_t>::max();

// The tasks that may read the memory of a carried input.
std::vector<TaskId> ReadersOf(
    const Graph& graph, ValueId input,
    const IdVector<ValueId, std::vector<TaskId>>& output_tasks) {
  std::vector<TaskId> readers;
  for (const ValueId alias : AliasesOf(graph, input)) {
    readers.insert(readers.end(), output_tasks[alias].begin(),
                   output_tasks[alias].end());
    for (const OpId user : graph.users(alias))
      readers.emplace_back(task::LowerOp{user});
  }
  return readers;
}

// Views that lead only to outputs cost nothing, and let those leave at once.
IdVector<OpId, bool> FindOutputViews(const Graph& graph) {
  IdVector<OpId, bool> found(graph.ops().size());
  for (int64_t i = graph.ops().size(); i-- > 0;) {
    const Op& op = graph.op(OpId(i));
    found[op.id] =
        (op.Is<op::Reshape>() || op.Is<op::Slice>() || op.Is<op::Permute>()) &&
        std::ranges::all_of(graph.users(op.results[0]),
                            [&](OpId user) { return found[user]; });
  }
  return found;
}

bool HoldsSlots(const Graph& graph, ValueId input) {
  return std::ranges::any_of(graph.users(input), [&](OpId user) {
    const Op& op = graph.op(user);
    const auto position =
        std::ranges::find(op.operands, input) - op.operands.begin();
    if (position == 0) return op.Is<op::Receive>() || op.Is<op::Send>();
    // A loop may only pass it on.
    if (op.Is<op::Loop>() && position <= std::ssize(op.results) &&
        HoldsSlots(graph, op.results[position - 1]))
      return true;
    return std::ranges::any_of(BodiesOf(op.attrs), [&](const GraphRef& body) {
      return HoldsSlots(
          *body, body->inputs()[op.Is<op::If>() ? position - 1 : position]);
    });
  });
}

}  // namespace

TaskGraph TasksOf(const Graph& graph, bool is_body, int64_t carried) {
  TaskGraph tasks;

  // The task after which a value can be read, where it needs one.
  IdVector<ValueId, std::optional<TaskId>> ready(graph.value_count());
  IdVector<ValueId, std::vector<TaskId>> output_tasks(graph.value_count());
  auto after = [&](absl::Span<const ValueId> values) {
    std::vector<TaskId> ids;
    for (const ValueId value : values) {
      if (const std::optional<TaskId>& id = ready[value]) ids.push_back(*id);
    }
    return ids;
  };
  auto create = [&](ValueId value, const TaskId& fill) {
    const auto users = graph.users(value);
    if (graph.type(value).elements() == 0 ||
        (users.empty() && !graph.is_output(value))) {
      return;
    }
    const int64_t priority = users.empty() ? 0 : -users.front().index();
    tasks.Add(task::CreateTensor{value}, priority);
    tasks.Add(fill, priority, {task::CreateTensor{value}});
    ready[value] = fill;
  };

  for (int64_t i = 0; !is_body && i < std::ssize(graph.inputs()); ++i) {
    const ValueId input = graph.inputs()[i];
    if (i < carried) {
      tasks.Add(ready[input].emplace(task::CreateTensor{input}), kAtOnce + 1);
    } else if (!StaysOnHost(graph, input)) {
      create(input, task::StreamFromHost{i});
    }
  }
  const IdVector<OpId, bool> is_output_view = FindOutputViews(graph);
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Constant>()) {
      create(op.results[0], task::SetInitialValue{op.results[0]});
    } else if (!op.Is<op::Input>()) {
      std::vector<TaskId> earlier = after(op.operands);
      if (const std::optional<int64_t> position =
              UpdatedInPlace(graph, op, carried)) {
        const ValueId input = graph.inputs()[*position];
        for (const TaskId& id : after({input})) earlier.push_back(id);
        for (const TaskId& reader : ReadersOf(graph, input, output_tasks)) {
          if (reader != TaskId(task::LowerOp{op.id})) earlier.push_back(reader);
        }
      }
      tasks.Add(task::LowerOp{op.id},
                is_output_view[op.id] ? kAtOnce : -op.id.index(),
                std::move(earlier));
      for (const ValueId result : op.results)
        ready[result] = task::LowerOp{op.id};
    }
  }

  for (int64_t i = 0; i < (is_body ? carried : std::ssize(graph.outputs()));
       ++i) {
    const ValueId value = graph.outputs()[i].value;
    if (graph.type(value).elements() == 0) continue;
    const TaskId id =
        i < carried ? TaskId(task::SaveCarried{i}) : task::StreamToHost{i};
    tasks.Add(output_tasks[value].emplace_back(id), kAtOnce, after({value}));
  }
  for (int64_t i = 0; i < carried; ++i) {
    std::vector<TaskId> earlier =
        ReadersOf(graph, graph.inputs()[i], output_tasks);
    earlier.emplace_back(task::SaveCarried{i});
    tasks.Add(task::WriteCarried{i}, kAtOnce, std::move(earlier));
  }
  return tasks;
}

bool StaysOnHost(const Graph& graph, ValueId input) {
  return IsHeldRemotely(graph, input) || HoldsSlots(graph, input);
}

}  // namespace tilewright
