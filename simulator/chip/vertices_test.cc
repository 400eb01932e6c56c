// Each kind of vertex on small blocks, with results worked out by hand.

#include "absl/strings/str_join.h"
#include "backend/program/program_text.h"
#include "backend/target.h"
#include "ir/text_writer.h"
#include "simulator/chip/simulator.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using Texts = std::vector<std::string>;

// Runs a program in checked mode, and gives its state as text.
absl::StatusOr<std::string> RunForState(const std::string& text) {
  ABSL_ASSIGN_OR_RETURN(const Program program, ParseProgram(text));
  Target target = LoadTarget("tiny").value();
  target.set_tiles(program.tiles);
  ThreadPool pool(1);
  ABSL_ASSIGN_OR_RETURN(const auto chip, Simulator::Load(program, target, pool,
                                                         /*checked=*/true));
  ABSL_RETURN_IF_ERROR(chip->Run({}).status());
  Texts state;
  for (int64_t i = 0; i < std::ssize(program.state); ++i)
    state.push_back(TextWriter(kMaxElements).Text(chip->ReadState(i)));
  return absl::StrJoin(state, " ");
}

// Runs one vertex on one tile. Inputs are tensors, as in "f32[2]{1,2}". An
// output is a type or, where the vertex updates it, a tensor.
absl::StatusOr<std::string> Vertex(std::string_view name, const Texts& inputs,
                                   std::string_view fields,
                                   const Texts& outputs) {
  std::string buffers;
  std::string values;
  auto declare = [&, count = 0](const Texts& tensors,
                                const char* kind) mutable {
    Texts names;
    for (const std::string& tensor : tensors) {
      const std::string& id = names.emplace_back(absl::StrCat("%b", count));
      absl::StrAppend(&buffers, id, " = ", kind, " ",
                      tensor.substr(0, tensor.find('{')), " addresses=[",
                      1024 * count++, "]\n");
      if (tensor.ends_with('}'))
        absl::StrAppend(&values, "initial ", id, " ", tensor, "\n");
    }
    return absl::StrJoin(names, ", ");
  };
  const std::string in = declare(inputs, "constant");
  const std::string out = declare(outputs, "state");
  return RunForState(absl::StrCat("tiles 1\n", buffers, values, "state [", out,
                                  "]\nstep\n", out, " = ", name, "(", in, ") ",
                                  fields));
}

TEST(VerticesTest, AMapBroadcastsAxesOfSizeOne) {
  EXPECT_EQ(Vertex("map", {"f32[2,2]{1,2,3,4}", "f32[2,1]{10,20}"},
                   "expr={add($0:f32, $1:f32)}", {"f32[2,2]"})
                .value(),
            "f32[2,2]{11,12,23,24}");
}

TEST(VerticesTest, AMapRoundsAfterEachOperation) {
  // 257 is no bf16, and rounds to 256.
  EXPECT_EQ(Vertex("map", {"bf16[2]{256,2}"},
                   "expr={sub(add($0:bf16, 1:bf16), $0:bf16)}", {"bf16[2]"})
                .value(),
            "bf16[2]{0,1}");
}

TEST(VerticesTest, AReductionAppliesItsEpilogue) {
  EXPECT_EQ(Vertex("reduce", {"f32[2,3]{1,2,3,4,5,6}"},
                   "fn=add epilogue={neg($0:f32)}", {"f32[2,1]"})
                .value(),
            "f32[2,1]{-6,-15}");
}

TEST(VerticesTest, AReductionSumsItsPrologue) {
  EXPECT_EQ(Vertex("reduce", {"f32[2,3]{1,2,3,4,5,6}", "f32[2,1]{1,4}"},
                   "fn=add epilogue={$0:f32} prologue={sub($0:f32, $1:f32)}",
                   {"f32[2,1]"})
                .value(),
            "f32[2,1]{3,3}");
}

TEST(VerticesTest, AWindowStridesAndDilates) {
  EXPECT_EQ(Vertex("window", {"f32[6]{1,9,2,4,3,8}"},
                   "fn=max sizes=[2] strides=[3] dilations=[2]", {"f32[2]"})
                .value(),
            "f32[2]{2,8}");
}

TEST(VerticesTest, AScanRunsAlongItsAxis) {
  EXPECT_EQ(
      Vertex("scan", {"i32[3,2]{1,2,3,4,5,6}"}, "fn=add axis=0", {"i32[3,2]"})
          .value(),
      "i32[3,2]{1,2,4,6,9,12}");
}

TEST(VerticesTest, ASortBreaksTiesByPosition) {
  EXPECT_EQ(Vertex("sort", {"f32[4]{2,5,2,7}", "i64[4]{9,1,3,0}"},
                   "descending=true", {"f32[4]", "i64[4]"})
                .value(),
            "f32[4]{7,5,2,2} i64[4]{0,1,3,9}");
}

TEST(VerticesTest, EachConvMethodGivesTheSameSums) {
  // Three positions of two channels, under a kernel of two taps.
  for (const std::string method : {"matrix", "dot", "outer"}) {
    EXPECT_EQ(
        Vertex("conv",
               {"f32[1,3,1,2]{1,2,3,4,5,6}", "f32[2,1,2,1]{1,10,100,1000}"},
               "strides=[1] dilations=[1] epilogue={$0:f32} method=" + method,
               {"f32[1,1,2,1,1]"})
            .value(),
        "f32[1,1,2,1,1]{4321,6543}")
        << method;
  }
}

TEST(VerticesTest, ADepthwiseConvCanAddToItsOutput) {
  EXPECT_EQ(Vertex("conv", {"f32[1,2,1]{2,3}", "f32[2,1,1]{5,7}"},
                   "method=depthwise accumulate=true epilogue={$0:f32}",
                   {"f32[1,1,2,1]{100,200}"})
                .value(),
            "f32[1,1,2,1]{110,221}");
}

TEST(VerticesTest, AGatherCountsFromTheEndAndChecksItsIndices) {
  auto gather = [](const std::string& indices) {
    return Vertex("gather", {"i32[1,3,1]{5,6,7}", indices}, "rows=3",
                  {"i32[1,1,2,1]"});
  };
  EXPECT_EQ(gather("i64[1,2]{-1,0}").value(), "i32[1,1,2,1]{7,5}");
  EXPECT_ERROR(gather("i64[1,2]{0,3}"), "index 3 is out of range");
}

TEST(VerticesTest, AScatterCombinesRepeatedIndicesInOrder) {
  auto scatter = [](std::string_view fields) {
    return Vertex("scatter", {"i64[1,2]{1,1}", "i32[1,2,1]{10,20}"}, fields,
                  {"i32[1,2,1]{1,2}"})
        .value();
  };
  EXPECT_EQ(scatter("rows=2"), "i32[1,2,1]{1,20}");
  EXPECT_EQ(scatter("rows=2 fn=add"), "i32[1,2,1]{1,32}");
}

TEST(VerticesTest, EachTileWorksOnItsOwnBlockAndItsHalo) {
  EXPECT_EQ(RunForState(R"(tiles 2
      %b0 = activation i64[5] axes=[[0:3@0, 3:5@1]] addresses=[0]
      %b1 = temporary i64[5] axes=[[0:3@0, 2:5@1]] addresses=[64]
      %b2 = state i64[4] axes=[[0:2@0, 2:4@1]] addresses=[128]
      state [%b2]
      step
        %b0 = iota()
      step
        %b1 = exchange(%b0)
        %b2 = window(%b1) fn=add sizes=[2] strides=[1] dilations=[1])")
                .value(),
            "i64[4]{1,3,5,7}");
}

}  // namespace
}  // namespace tilewright
