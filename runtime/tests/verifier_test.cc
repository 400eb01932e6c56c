// The verifier names each kind of fault in a tile program.

#include <algorithm>
#include <functional>

#include "backend/program/program_verifier.h"
#include "ir/parser.h"
#include "lowering/lower.h"
#include "runtime/tests/random_graphs.h"

namespace tilewright {
namespace {

template <typename Kind>
Compute& ComputeOf(Program& program) {
  return *std::ranges::find_if(program.steps, [](const Step& step) {
            return step.compute &&
                   std::holds_alternative<Kind>(step.compute->vertex);
          })->compute;
}

TEST(VerifierTest, NamesEachFault) {
  const Target target = TestTarget(4);
  ThreadPool pool(1);
  const Program good = Lower(ParseGraph(R"(
    %x = input() type=f32[1,64,32]
    %w = input() type=f32[1,32,48]
    %p = matmul(%x, %w)
    %y = map(%p) expr={exp($0:f32)}
    return "y" %y)")
                                 .value(),
                             target, {}, pool)
                           .value()
                           .program;
  ASSERT_OK(VerifyProgram(good, target, pool));

  auto result = [](Program& p) -> Buffer& {
    return p.buffers[ComputeOf<vertex::Map>(p).outputs[0]];
  };
  auto sums = [](Program& p) -> Buffer& {
    return p.buffers[ComputeOf<vertex::Conv>(p).outputs[0]];
  };
  auto map = [](Program& p) -> Expr& {
    return std::get<vertex::Map>(ComputeOf<vertex::Map>(p).vertex).expr;
  };
  const std::vector<std::pair<std::string_view, std::function<void(Program&)>>>
      faults = {
          {"another number of tiles", [](Program& p) { ++p.tiles; }},
          {"a block lies outside",
           [&](Program& p) { result(p).layout.axes[1][0].size = 65; }},
          {"two of its blocks",
           [&](Program& p) {
             for (Parts& parts : result(p).layout.axes) parts.back().tile = 0;
           }},
          {"before the first tile",
           [&](Program& p) { result(p).layout.replicas[0] = -9; }},
          {"an address", [&](Program& p) { sums(p).addresses.pop_back(); }},
          {"an address", [&](Program& p) { sums(p).addresses[0] = INT64_MAX; }},
          {"unaligned", [&](Program& p) { ++sums(p).addresses[0]; }},
          {"no layer", [](Program& p) { p.steps[0].layer = LayerId(99); }},
          {"not on the host", [](Program& p) { p.outputs[0] = BufferId(); }},
          {"no lasting memory",
           [](Program& p) { p.state = ComputeOf<vertex::Map>(p).outputs; }},
          {"an operand is missing",
           [](Program& p) { p.sources[SourceId(0)].operands = {SourceId(0)}; }},
          {"what it is made of",
           [](Program& p) { ++p.sources[SourceId(0)].type.shape[1]; }},
          {"can't fill",
           [](Program& p) {
             p.steps[0].exchanges.push_back({SourceId(0), p.outputs[0]});
           }},
          {"its jump", [](Program& p) { p.steps[0].jump = {.to = -1}; }},
          {"its stream", [](Program& p) { p.steps[0].stream.emplace(); }},
          {"its link", [](Program& p) { p.steps[0].link = {p.inputs[0]}; }},
          {"off the tiles",
           [](Program& p) {
             ComputeOf<vertex::Map>(p).inputs[0] = p.inputs[0];
           }},
          {"can't make", [&](Program& p) { map(p).code[0].immediate = 1; }},
          {"can't make", [&](Program& p) { map(p).code[1].operands[2] = 9; }},
          {"can't make",
           [](Program& p) { ComputeOf<vertex::Conv>(p).inputs.resize(1); }},
          {"can't make", [](Program& p) {
             std::ranges::reverse(ComputeOf<vertex::Conv>(p).inputs);
           }}};
  for (const auto& [message, damage] : faults) {
    Program bad = good;
    damage(bad);
    EXPECT_ERROR(VerifyProgram(bad, target, pool), message);
  }
}

}  // namespace
}  // namespace tilewright
