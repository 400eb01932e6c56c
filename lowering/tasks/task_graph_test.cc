#include "lowering/tasks/task_graph.h"

#include "absl/hash/hash.h"
#include "absl/strings/str_join.h"
#include "ir/parser.h"
#include "lowering/tasks/graph_tasks.h"
#include "support/testing.h"

namespace tilewright {
namespace {

TaskId Lower(int op) { return task::LowerOp{OpId(op)}; }

std::string Order(const TaskGraph& tasks) {
  return absl::StrJoin(
      tasks.Linearise().value(), " ",
      [](std::string* out, const TaskId& id) { *out += ToString(id); });
}

TEST(TaskIdTest, KindsWithEqualFieldsDiffer) {
  const TaskId create = task::CreateTensor{ValueId(1)};
  const TaskId set = task::SetInitialValue{ValueId(1)};
  EXPECT_TRUE(create != set && create < set && Lower(2) < Lower(10));
  EXPECT_NE(absl::HashOf(create), absl::HashOf(set));
  EXPECT_EQ(absl::HashOf(Lower(2)), absl::HashOf(Lower(2)));
}

TEST(TaskGraphTest, DependenciesComeFirstThenPriorityThenId) {
  TaskGraph tasks;
  tasks.Add(Lower(3), 9, {Lower(0)});
  tasks.Add(Lower(2), 1);
  tasks.Add(Lower(1), 0);
  tasks.Add(Lower(0), 0);
  EXPECT_EQ(Order(tasks),
            "LowerOp(op=2) LowerOp(op=0) LowerOp(op=3) LowerOp(op=1)");
}

TEST(TaskGraphTest, ACycleIsPrintedWithoutItsTail) {
  TaskGraph tasks;
  tasks.Add(Lower(0), 0, {Lower(1)});
  tasks.Add(Lower(1), 0, {Lower(2)});
  tasks.Add(Lower(2), 0, {Lower(1)});
  EXPECT_ERROR(
      tasks.Linearise(),
      "cycle: LowerOp(op=1) waits for LowerOp(op=2) waits for LowerOp(op=1)");
  tasks.Add(Lower(3), 0, {Lower(4)});
  EXPECT_ERROR(tasks.Linearise(), "LowerOp(op=4), which is no task");
}

TEST(GraphTasksTest, InputsArriveLateAndOutputsLeaveEarly) {
  const Graph graph = ParseGraph(R"(
    %late = input() type=f32[2]
    %unused = input() type=f32[2]
    %c = constant() value=f32[2]{1,2}
    %a = scan(%c)
    %b = scan(%late)
    return "b" %b, "a" %a)")
                          .value();
  EXPECT_EQ(Order(TasksOf(graph, false)),
            "CreateTensor(value=2) SetInitialValue(value=2) LowerOp(op=3) "
            "StreamToHost(output=1) "
            "CreateTensor(value=0) StreamFromHost(input=0) LowerOp(op=4) "
            "StreamToHost(output=0)");
}

}  // namespace
}  // namespace tilewright
