// runtime/tests/networks_test.cc also reads back the programs of random graphs.

#include "backend/program/program_text.h"

#include "support/testing.h"

namespace tilewright {
namespace {

constexpr std::string_view kProgram = R"(tiles 4
%l0 = "x" "Input"
%l1 = "a \"name\"" "Neg"
%b0 = host f32[2,4]
%b1 = activation f32[4,2] layer=%l1 axes=[[0:1@0, 1:4@1], [0:2@0]] order=[1,0] replicas=[0, 2] addresses=[8]
%b2 = constant bool[] addresses=[0]
%s0 = %b0
%s1 = permute(%s0) from=[1,0] : f32[4,2]
initial %b2 bool[]{1}
inputs [%b0]
outputs []
state []
step layer=%l1 assumed_runs=3 jump=(unless=%b2 to=1)  # 0, "a \"name\""
  %b1 = exchange(%s1)
  %b1 = map(%b1) expr={neg($0:f32)}
)";

TEST(ProgramTextTest, ReadsWhatItWrites) {
  const Program program = ParseProgram(kProgram).value();
  const Buffer& buffer = program.buffers[BufferId(1)];
  EXPECT_EQ(buffer.layout.axes[0][1], (Part{.begin = 1, .size = 3, .tile = 1}));
  EXPECT_EQ(buffer.addresses, std::vector<int64_t>{8});
  EXPECT_EQ(program.steps[0].jump, (Jump{BufferId(2), 1}));
  EXPECT_EQ(ToText(program), kProgram);
}

TEST(ProgramTextTest, LeavesLargeConstantsOut) {
  const std::string text = ToText(ParseProgram(kProgram).value(), 0);
  EXPECT_THAT(text, testing::HasSubstr("# initial %b2 bool[]{...}"));
  EXPECT_TRUE(ParseProgram(text).value().initial_values.empty());
}

TEST(ProgramTextTest, AnErrorNamesItsLine) {
  EXPECT_ERROR(ParseProgram("tiles 1\n%b1 = host f32[1]"),
               "line 2: expected \"%b0\", found \"%b1\"");
  EXPECT_ERROR(ParseProgram("tiles 1\n%b0 = dram f32[1]"), "one of: host, ");
  EXPECT_ERROR(ParseProgram("tiles 1 step %b0 = exchange(%b7)"), "no buffer 7");
  EXPECT_ERROR(ParseProgram("tiles 1 step %b0 = scan(%b0) axes=1"),
               "one of: fn, axis");
}

TEST(ProgramTextTest, TextThatIsCutShortIsRefusedOrShorter) {
  for (size_t size = 0; size + 1 < kProgram.size(); ++size) {
    const absl::StatusOr<Program> cut = ParseProgram(kProgram.substr(0, size));
    EXPECT_TRUE(!cut.ok() || ToText(*cut) != kProgram) << size;
  }
}

}  // namespace
}  // namespace tilewright
