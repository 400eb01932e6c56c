#include "lowering/tasks/graph_tasks.h"

#include <limits>

namespace tilewright {

TaskGraph TasksOf(const Graph& graph, bool is_body) {
  TaskGraph tasks;
  // The task after which a value can be read, where it needs one.
  IdVector<ValueId, std::optional<TaskId>> ready(graph.value_count());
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

  int64_t inputs = 0;
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Input>()) {
      if (!is_body) create(op.results[0], task::StreamFromHost{inputs++});
    } else if (op.Is<op::Constant>()) {
      create(op.results[0], task::SetInitialValue{op.results[0]});
    } else {
      tasks.Add(task::LowerOp{op.id}, -op.id.index(), after(op.operands));
      for (const ValueId result : op.results)
        ready[result] = task::LowerOp{op.id};
    }
  }
  for (int64_t i = 0; !is_body && i < std::ssize(graph.outputs()); ++i) {
    const ValueId value = graph.outputs()[i].value;
    if (graph.type(value).elements() == 0) continue;
    tasks.Add(task::StreamToHost{i}, std::numeric_limits<int32_t>::max(),
              after({value}));
  }
  return tasks;
}

}  // namespace tilewright
