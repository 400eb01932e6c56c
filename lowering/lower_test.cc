#include "lowering/lower.h"

#include <algorithm>
#include <set>

#include "backend/program/program_codec.h"
#include "backend/target.h"
#include "ir/parser.h"
#include "support/testing.h"

namespace tilewright {
namespace {

Program Compile(std::string_view text, std::string_view target = "mk2") {
  ThreadPool pool(1);
  return Lower(ParseGraph(text).value(), LoadTarget(target).value(), {}, pool)
      .value()
      .program;
}

// The exchanges that neither come from the host nor go to it.
int64_t CountTileExchanges(const Program& program) {
  int64_t count = 0;
  for (const Step& step : program.steps) {
    const std::string& op = program.layers[step.layer].op;
    if (op != "Input" && op != "Output") count += std::ssize(step.exchanges);
  }
  return count;
}

int64_t CountStored(const Program& program) {
  return std::ranges::count_if(program.buffers, &Buffer::on_tiles);
}

TEST(LowerTest, ConsumersReadASplitsWindowsWhereTheyLie) {
  const Program program = Compile(R"(
    %x = input() type=f32[300,1000]
    %a, %b = split(%x) tiling=[300,1000][(origin=[0,0] sizes=[300,333]), (origin=[0,333] sizes=[300,667])]
    %t = permute(%b) from=[1,0]
    %p = map(%a) expr={neg($0:f32)}
    %q = map(%t) expr={abs($0:f32)}
    return "p" %p, "q" %q)");
  EXPECT_EQ(CountTileExchanges(program), 0);
  EXPECT_EQ(CountStored(program), 3);
}

TEST(LowerTest, AConcatIsItsProducersBuffers) {
  constexpr std::string_view kParts = R"(
    %x = input() type=f32[1,64,96]
    %w = input() type=f32[1,192,32]
    %a = map(%x) expr={neg($0:f32)}
    %b = map(%x) expr={abs($0:f32)}
    %c = concat(%a, %b) tiling=[1,64,192][(origin=[0,0,0] sizes=[1,64,96]), (origin=[0,0,96] sizes=[1,64,96])]
      from "concat" "Concat"
  )";
  const Program returned = Compile(absl::StrCat(kParts, R"(return "c" %c)"));
  EXPECT_EQ(CountTileExchanges(returned), 0);
  EXPECT_EQ(CountStored(returned), 3);

  // A matmul's own exchange reads both parts.
  const Program used =
      Compile(absl::StrCat(kParts, R"(%y = matmul(%c, %w) return "y" %y)"));
  size_t most_read = 0;
  for (const Step& step : used.steps) {
    EXPECT_NE(used.layers[step.layer].op, "Concat");
    for (const Exchange& e : step.exchanges)
      most_read = std::max(most_read, used.BuffersOf(e.from).size());
  }
  EXPECT_EQ(most_read, 2);
}

TEST(LowerTest, WeightsThatOneTileNeedsAreCreatedThereAndNeverMove) {
  const Program program = Compile(R"(
    %x = input() name="x" type=f32[1,1,4096]
    %w = input() name="w" type=f32[1,2048,4096]
    %t = permute(%w) from=[0,2,1]
    %y = matmul(%x, %t)
    return "y" %y)");
  for (const Step& step : program.steps) {
    for (const Exchange& exchange : step.exchanges) {
      const Buffer& from = program.buffers[program.BuffersOf(exchange.from)[0]];
      EXPECT_FALSE(from.on_tiles() && program.layers[from.layer].name == "w");
    }
  }
}

TEST(LowerTest, SmallTensorsDoNotCollectOnOneTile) {
  std::string text;
  for (int i = 0; i < 16; ++i)
    absl::StrAppend(&text, "%", i, " = constant() value=f32[1]{", i, "}\n");
  absl::StrAppend(&text, "return \"\" %0");
  for (int i = 1; i < 16; ++i) absl::StrAppend(&text, ", \"\" %", i);
  const Program program = Compile(text, "tiny");
  std::set<int64_t> tiles;
  for (const InitialValue& initial : program.initial_values) {
    const Layout& layout = program.buffers[initial.buffer].layout;
    tiles.insert(layout.TileOf(layout.block(0), 0, program.tiles));
  }
  EXPECT_EQ(tiles.size(), 16);
}

TEST(LowerTest, AMapInSeveralStepsNeverSendsWhatItOverwrites) {
  Target target = LoadTarget("tiny").value();
  target.set_tiles(1);
  LowerOptions options;
  options.planning.temporary_bytes = 1;
  ThreadPool pool(1);
  for (const std::string_view shape : {"3,8,2", "3,2,8", "3,8,1", "8,3,2"}) {
    const Graph graph =
        ParseGraph(absl::StrCat("%x = input() type=f32[", shape, R"(]
      %a = map(%x) expr={neg($0:f32)}
      %r = reverse(%x) axes=[0,1,2]
      %y = map(%a, %r) expr={add($0:f32, $1:f32)}
      return "y" %y)"))
            .value();
    const Program program = Lower(graph, target, options, pool)->program;
    int64_t fetches = 0;
    for (const Step& step : program.steps) {
      if (!step.compute) continue;
      for (const Exchange& exchange : step.exchanges) {
        ++fetches;
        EXPECT_THAT(program.WritesOf(step),
                    testing::Not(
                        testing::Contains(program.BuffersOf(exchange.from)[0])))
            << shape;
      }
    }
    EXPECT_GT(fetches, 2) << shape;
  }
}

TEST(LowerTest, AProgramDoesNotGrowWithTheElements) {
  auto bytes = [](int64_t n) {
    return EncodeProgram(
               Compile(absl::StrCat("%x = input() type=f32[", n, ",", n, R"(]
      %t = permute(%x) from=[1,0]
      %y = map(%x, %t) expr={add($0:f32, $1:f32)}
      return "y" %y)")))
        .value()
        .size();
  };
  EXPECT_LT(bytes(147200), 2 * bytes(1472));
}

}  // namespace
}  // namespace tilewright
