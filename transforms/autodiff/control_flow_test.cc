#include <string_view>

#include "absl/strings/str_cat.h"
#include "transforms/autodiff/testing.h"

namespace tilewright {
namespace {

// A loop of a = a * b, b = sin(b + w), whose condition is `go`.
Graph Recurrence(std::string_view trips, std::string_view go) {
  return Parse(absl::StrCat(R"(
    %x = input() type=f64[]  %y = input() type=f64[]  %w = input() type=f64[]
    %true = constant() value=bool[]{1}
    %a, %b = loop(%true, %x, %y, %w) )",
                            trips, R"( body={
      %i = input() type=i64[]
      %a = input() type=f64[]  %b = input() type=f64[]  %w = input() type=f64[]
      %go = )",
                            go, R"(
      %a2 = map(%a, %b) expr={mul($0:f64, $1:f64)}
      %b2 = map(%b, %w) expr={sin(add($0:f64, $1:f64))}
      return "go" %go, "a" %a2, "b" %b2
    } from "repeat" "Loop"
    return "a" %a)"));
}

TEST(LoopGradient, ReachesValuesThatTheLossUsesOnlyThroughOthers) {
  for (const std::string_view trips : {"trips=0", "trips=1", "trips=4"}) {
    ExpectFiniteDifferences(Recurrence(trips, "constant() value=bool[]{1}"));
  }
}

TEST(LoopGradient, CountsTripsThatDependOnlyOnConstants) {
  ExpectFiniteDifferences(Recurrence("", "map(%i) expr={lt($0:i64, 2:i64)}"));
}

TEST(LoopGradient, RefusesTripsThatDependOnData) {
  EXPECT_ERROR(GradientOfSum(
                   Recurrence("trips=4", "map(%a) expr={lt($0:f64, 0.5:f64)}")),
               "node \"repeat\" (Loop): it is on the way to the loss, but has "
               "no gradient: its trip count depends on the data");
}

TEST(LoopGradient, StacksOnlyTheStateOfARecurrentLayer) {
  const Graph graph = Parse(R"(
    %h = input() type=f64[1,1,2]  %ys = input() type=f64[1,5,2]
    %xs = input() type=f64[1,5,2]  %w = input() type=f64[1,2,2]
    %true = constant() value=bool[]{1}
    %last, %all = loop(%true, %h, %ys, %xs, %w) trips=5 body={
      %i = input() type=i64[]
      %h = input() type=f64[1,1,2]  %ys = input() type=f64[1,5,2]
      %xs = input() type=f64[1,5,2]  %w = input() type=f64[1,2,2]
      %go = constant() value=bool[]{1}
      %row = reshape(%i) shape=[1,1]
      %x = gather(%xs, %row)
      %h2 = matmul(%h, %w, %x) epilogue={tanh(add($0:f64, $1:f64))}
      %ys2 = scatter(%ys, %row, %h2)
      return "go" %go, "h" %h2, "ys" %ys2
    }
    return "last" %last, "all" %all)");
  ExpectFiniteDifferences(graph);
  const Graph gradient = GradientOfSum(graph).value();
  for (int64_t i = 0; i < gradient.value_count(); ++i) {
    EXPECT_LE(gradient.type(ValueId(i)).elements(), 10);
  }
}

TEST(IfGradient, TakesEitherBranchWithinNestedLoops) {
  const Graph graph = Parse(R"(
    %c = input() type=bool[]  %x = input() type=f64[2]  %w = input() type=f64[2]
    %true = constant() value=bool[]{1}
    %y = loop(%true, %x, %w, %c) trips=2 body={
      %i = input() type=i64[]  %x = input() type=f64[2]
      %w = input() type=f64[2]  %c = input() type=bool[]
      %true = constant() value=bool[]{1}
      %y = loop(%true, %x, %w, %c) trips=3 body={
        %i = input() type=i64[]  %x = input() type=f64[2]
        %w = input() type=f64[2]  %c = input() type=bool[]
        %true = constant() value=bool[]{1}
        %unused, %y = if(%c, %x, %w) then_body={
          %x = input() type=f64[2]  %w = input() type=f64[2]
          %y = map(%x, %w) expr={cos(mul($0:f64, $1:f64))}
          return "unused" %x, "y" %y
        } else_body={
          %x = input() type=f64[2]  %w = input() type=f64[2]
          return "unused" %w, "y" %x
        }
        return "go" %true, "y" %y
      }
      return "go" %true, "y" %y
    }
    return "y" %y)");
  ExpectFiniteDifferences(graph, true);
  ExpectFiniteDifferences(graph, false);
}

}  // namespace
}  // namespace tilewright
