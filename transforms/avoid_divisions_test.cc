#include "transforms/avoid_divisions.h"

#include "absl/strings/str_replace.h"
#include "ir/printer.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

using ::testing::HasSubstr;

std::string After(std::string_view text) {
  return ToText(AvoidDivisions(Parse(text)).value());
}

std::string MapAfter(std::string_view expr) {
  return After(absl::StrCat(R"(%x = input() name="x" type=f32[4]
    %y = map(%x) expr={)",
                            expr, R"(} return "y" %y)"));
}

TEST(AvoidDivisions, MultipliesByExactReciprocals) {
  EXPECT_THAT(MapAfter("div($0:f32, 8:f32)"),
              HasSubstr("mul($0:f32, 0.125:f32)"));
  for (const char* kept : {"div($0:f32, 10:f32)", "div($0:f32, 0:f32)",
                           "div(cast:i32($0:f32), 8:i32)"})
    EXPECT_THAT(MapAfter(kept), HasSubstr(kept));
}

TEST(AvoidDivisions, InvertsOnlyASumThatIsAtLeastOne) {
  constexpr std::string_view kSoftmax = R"(
    %x = input() name="x" type=f32[4,8]
    %most = reduce(%x) fn=max axes=[1]
    %shift = broadcast(%most) shape=[4,8]
    %powers = map(%x, %shift) expr={exp(sub($0:f32, $1:f32))}
    %sum = reduce(%powers) axes=[1]
    %sums = broadcast(%sum) shape=[4,8]
    %y = map(%powers, %sums) expr={div($0:f32, $1:f32)}
    return "y" %y)";
  EXPECT_THAT(After(kSoftmax), HasSubstr("mul($0:f32, $1:f32)"));
  EXPECT_THAT(After(absl::StrReplaceAll(kSoftmax,
                                        {{"max axes=[1]", "max axes=[0,1]"}})),
              HasSubstr("div($0:f32, $1:f32)"));
  EXPECT_THAT(After(absl::StrReplaceAll(kSoftmax, {{"fn=max", "fn=add"}})),
              HasSubstr("div($0:f32, $1:f32)"));
}

}  // namespace
}  // namespace tilewright
