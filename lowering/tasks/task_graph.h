// Sorts lowering tasks topologically, by priority, in a deterministic order.

#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "lowering/tasks/task_id.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

class TaskGraph {
 public:
  // Add each id only once. The tasks in `after` may be added later.
  void Add(const TaskId& id, int64_t priority, std::vector<TaskId> after = {});

  // Orders the tasks. Among those that are ready, the highest priority goes
  // first, then the least id. A cycle is an error that prints the cycle.
  absl::StatusOr<std::vector<TaskId>> Linearise() const;

 private:
  struct Task {
    int64_t priority;
    std::vector<TaskId> after;
  };

  std::map<TaskId, Task> tasks_;
};

}  // namespace tilewright
