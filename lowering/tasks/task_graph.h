// Tasks with priorities and dependencies, put in one deterministic order.

#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "lowering/tasks/task_id.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

class TaskGraph {
 public:
  // Each id is added once. What it comes after may be added later.
  void Add(const TaskId& id, int64_t priority, std::vector<TaskId> after = {});

  // Of the tasks that are ready, takes the highest priority and then the least
  // id. A cycle is an error that prints the cycle.
  absl::StatusOr<std::vector<TaskId>> Linearise() const;

 private:
  struct Task {
    int64_t priority;
    std::vector<TaskId> after;
  };

  std::map<TaskId, Task> tasks_;
};

}  // namespace tilewright
