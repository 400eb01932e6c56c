#include "transforms/remove_dead.h"

#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(RemoveDead, KeepsInputsAndWhatOutputsNeed) {
  ExpectRewrite(RemoveDead, R"(
    %x = input() type=f32[2]
    %unused = input() type=f32[2]
    %a = map(%unused) expr={neg($0:f32)}
    %b = map(%a, %x) expr={add($0:f32, $1:f32)}
    %y = map(%x) expr={abs($0:f32)}
    return "y" %y)",
                R"(
    %x = input() type=f32[2]
    %unused = input() type=f32[2]
    %y = map(%x) expr={abs($0:f32)}
    return "y" %y)");
}

TEST(RemoveDead, KeepsAnOperandThatEitherBranchNeeds) {
  ExpectRewrite(RemoveDead, R"(
    %c = input() type=bool[]
    %x = input() type=f32[]
    %n = map(%x) expr={neg($0:f32)}
    %a = map(%x) expr={abs($0:f32)}
    %dead, %y = if(%c, %n, %x, %a) then_body={
      %0 = input() type=f32[]  %1 = input() type=f32[]  %2 = input() type=f32[]
      return "dead" %0, "y" %1
    } else_body={
      %0 = input() type=f32[]  %1 = input() type=f32[]  %2 = input() type=f32[]
      return "dead" %1, "y" %2
    }
    return "y" %y)",
                R"(
    %c = input() type=bool[]
    %x = input() type=f32[]
    %a = map(%x) expr={abs($0:f32)}
    %y = if(%c, %x, %a) then_body={
      %1 = input() type=f32[]  %2 = input() type=f32[]  return "y" %1
    } else_body={
      %1 = input() type=f32[]  %2 = input() type=f32[]  return "y" %2
    }
    return "y" %y)");
}

TEST(RemoveDead, FollowsCarriedValuesAcrossTrips) {
  // The result a needs b from the trip before, and the condition needs c. Only
  // itself needs d.
  ExpectRewrite(RemoveDead, R"(
    %go = input() type=bool[]
    %x = input() type=f32[]
    %y = input() type=f32[]
    %a, %b, %c, %d = loop(%go, %x, %y, %x, %y, %x) trips=3 body={
      %i = input() type=i64[]
      %a = input() type=f32[]  %b = input() type=f32[]  %c = input() type=f32[]
      %d = input() type=f32[]  %step = input() type=f32[]
      %go = map(%c) expr={lt($0:f32, 1:f32)}
      %b2 = map(%b) expr={neg($0:f32)}
      %d2 = map(%d, %step) expr={add($0:f32, $1:f32)}
      return "go" %go, "a" %b, "b" %b2, "c" %c, "d" %d2
    }
    return "a" %a)",
                R"(
    %go = input() type=bool[]
    %x = input() type=f32[]
    %y = input() type=f32[]
    %a, %b, %c = loop(%go, %x, %y, %x) trips=3 body={
      %i = input() type=i64[]
      %a = input() type=f32[]  %b = input() type=f32[]  %c = input() type=f32[]
      %go = map(%c) expr={lt($0:f32, 1:f32)}
      %b2 = map(%b) expr={neg($0:f32)}
      return "go" %go, "a" %b, "b" %b2, "c" %c
    }
    return "a" %a)");
}

}  // namespace
}  // namespace tilewright
