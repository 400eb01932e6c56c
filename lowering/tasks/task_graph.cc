#include "lowering/tasks/task_graph.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"

namespace tilewright {

void TaskGraph::Add(const TaskId& id, int64_t priority,
                    std::vector<TaskId> after) {
  CHECK(tasks_.emplace(id, Task{priority, std::move(after)}).second)
      << ToString(id) << " is added twice";
}

absl::StatusOr<std::vector<TaskId>> TaskGraph::Linearise() const {
  absl::flat_hash_map<TaskId, int64_t> waiting;
  absl::flat_hash_map<TaskId, std::vector<TaskId>> followers;
  std::set<std::pair<int64_t, TaskId>> ready;
  for (const auto& [id, task] : tasks_) {
    waiting[id] = std::ssize(task.after);
    if (task.after.empty()) ready.emplace(-task.priority, id);
    for (const TaskId& earlier : task.after) {
      if (!tasks_.contains(earlier)) {
        return absl::InternalError(absl::StrCat(ToString(id), " waits for ",
                                                ToString(earlier),
                                                ", which is no task"));
      }
      followers[earlier].push_back(id);
    }
  }

  std::vector<TaskId> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (const TaskId& id : followers[order.back()]) {
      if (--waiting[id] == 0) ready.emplace(-tasks_.at(id).priority, id);
    }
  }
  if (order.size() == tasks_.size()) return order;

  // Every task that is left waits for another that is left, so a walk repeats.
  auto is_left = [&](const TaskId& id) { return waiting[id] > 0; };
  auto next = [&](const TaskId& id) {
    return *std::ranges::find_if(tasks_.at(id).after, is_left);
  };
  TaskId start = std::ranges::find_if(tasks_, is_left, [](auto& t) {
                   return t.first;
                 })->first;
  for (std::set<TaskId> seen; seen.insert(start).second;) start = next(start);
  std::string cycle = ToString(start);
  for (TaskId id = next(start);; id = next(id)) {
    absl::StrAppend(&cycle, " waits for ", ToString(id));
    if (id == start) break;
  }
  return absl::InternalError("the lowering tasks form a cycle: " + cycle);
}

}  // namespace tilewright
