#include "transforms/precision/widen.h"

#include "ir/printer.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

TEST(Widen, KeepsOnlyTheBoundaryNarrow) {
  ExpectRewrite(Widen, R"(
    %x = input() type=f16[1,2,2]
    %w = constant() value=f16[1,2,2]{1, 2, 3, 4}
    %p = matmul(%x, %w)
    %y = map(%p) expr={max($0:f16, 0:f16)}
    return "y" %y)",
                R"(
    %x = input() type=f16[1,2,2]
    %wide = map(%x) expr={cast:f32($0:f16)}
    %w = constant() value=f32[1,2,2]{1, 2, 3, 4}
    %p = matmul(%wide, %w)
    %r = map(%p) expr={max($0:f32, 0:f32)}
    %y = map(%r) expr={cast:f16($0:f32)}
    return "y" %y)");
}

TEST(Widen, CastsAnOutputWhereItIsMade) {
  ExpectRewrite(Widen, R"(
    %x = input() type=f16[1,2,2]
    %a = map(%x) expr={neg($0:f16)}
    %b = matmul(%x, %x)
    return "b" %b, "a" %a)",
                R"(
    %x = input() type=f16[1,2,2]
    %wide = map(%x) expr={cast:f32($0:f16)}
    %n = map(%wide) expr={neg($0:f32)}
    %a = map(%n) expr={cast:f16($0:f32)}
    %p = matmul(%wide, %wide)
    %b = map(%p) expr={cast:f16($0:f32)}
    return "b" %b, "a" %a)");
}

TEST(Widen, LeavesABitcastItsType) {
  const Graph graph = Parse(R"(
    %x = input() type=bf16[3]
    %y = map(%x) expr={bitcast:u16(neg($0:bf16))}
    return "y" %y)");
  const Graph widened = Widen(graph).value();
  EXPECT_THAT(ToText(widened),
              testing::HasSubstr("bitcast:u16(cast:bf16(neg($0:f32)))"));
  ExpectSameValues(graph, widened);
}

}  // namespace
}  // namespace tilewright
