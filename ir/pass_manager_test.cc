#include "ir/pass_manager.h"

#include <filesystem>

#include "ir/parser.h"
#include "ir/rewriter.h"
#include "support/files.h"
#include "support/testing.h"

namespace tilewright {
namespace {

Graph Branching() {
  return ParseGraph(R"(
    %c = input() type=bool[]
    %y = if(%c) then_body={%a = iota() size=2  return "then" %a}
                else_body={%a = iota() size=2  return "else" %a}
    return "outer" %y)")
      .value();
}

absl::StatusOr<Graph> Copy(const Graph& graph) { return graph; }

TEST(PassManager, GivesAPassTheBodiesFirst) {
  std::vector<std::string> seen;
  auto record = [&](const Graph& graph) {
    seen.push_back(graph.outputs().front().name);
    return graph;
  };
  ASSERT_OK(RunPasses(Branching(), {{"record", record}}));
  EXPECT_THAT(seen, testing::ElementsAre("then", "else", "outer"));
}

TEST(PassManager, NamesThePassThatBreaksTheGraph) {
  auto stray_output = [](Graph graph) {
    graph.AppendOutput({"stray", ValueId(99)});
    return graph;
  };
  EXPECT_ERROR(RunPasses(*ParseGraph("return"),
                         {{"copy", Copy}, {"careless", stray_output}}),
               "the pass careless broke the graph");
  // A body is checked before the op that holds it reads its types.
  EXPECT_ERROR(RunPasses(Branching(), {{"careless", stray_output}}),
               "the pass careless broke the graph");

  auto resize = [](const Graph& graph) {
    return Rewriter::Run(graph, [](const Op&, Rewriter& rewriter) {
      return Values{rewriter.builder().Add(op::Iota{3})};
    });
  };
  EXPECT_ERROR(RunPasses(Branching(), {{"resize", resize}}), "the pass resize");
}

TEST(PassManager, PassesAUsersErrorOnAsItIs) {
  auto refuse = [](const Graph&) { return Invalid("too large"); };
  EXPECT_EQ(RunPasses(*ParseGraph("return"), {{"refuse", refuse}}).status(),
            Invalid("too large"));
}

TEST(PassManager, DumpsGraphsThatReadBack) {
  const std::filesystem::path folder = testing::TempDir();
  ASSERT_OK(RunPasses(Branching(), {{"copy", Copy}}, folder));
  EXPECT_OK(ParseGraph(ReadFile(folder / "00-input.ir", 1000).value()));
  EXPECT_THAT(ReadFile(folder / "01-copy.ir", 1000).value(),
              testing::StartsWith("# After copy, which took"));
}

}  // namespace
}  // namespace tilewright
