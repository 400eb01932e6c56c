// The simulator really runs the program: break the program, and it shows.

#include "backend/program/program_codec.h"
#include "backend/timing/profiler.h"
#include "compiler/fit.h"
#include "compiler/passes.h"
#include "examples/resnet50.h"
#include "ir/parser.h"
#include "lowering/lower.h"
#include "runtime/feeds.h"
#include "simulator/chip/simulator.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using Tensors = std::vector<Tensor>;

Tensor Ramp(const TensorType& type) {
  std::vector<int64_t> values(type.elements());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<int64_t>(i * i % 11) + 1;
  return Tensor::FromInts(type, values);
}

class SimulationTest : public testing::Test {
 protected:
  Program Compile(std::string_view text) {
    return Lower(ParseGraph(text).value(), target_, {}, pool_).value().program;
  }

  absl::StatusOr<Tensors> Run(const Program& program, bool checked) {
    Tensors inputs;
    for (const BufferId id : program.inputs)
      inputs.push_back(Ramp(program.buffers[id].type));
    ABSL_ASSIGN_OR_RETURN(const auto simulator,
                          Simulator::Load(program, target_, pool_, checked));
    return simulator->Run(inputs);
  }

  // The last exchange into tiles that comes from other tiles.
  static std::pair<int64_t, BufferId> AnOperand(const Program& program) {
    for (int64_t at = std::ssize(program.steps) - 1;; --at) {
      const Step& step = program.steps[at];
      if (step.compute && !step.exchanges.empty())
        return {at, step.exchanges[0].to};
    }
  }

  Target target_ = LoadTarget("tiny").value();
  ThreadPool pool_{2};
  Program program_ = Compile(R"(
    %x = input() name="x" type=f32[1,16,12,12]
    %w = input() name="w" type=f32[32,16,3,3]
    %c = conv(%x, %w) axes=[(input=(pad_low=1 pad_high=1)), ()] from "conv" "Conv"
    %p = window(%c) sizes=[1,1,2,2] strides=[1,1,2,2] dilations=[1,1,1,1] from "pool" "Pool"
    return "y" %p)");
};

TEST_F(SimulationTest, RemovingAnyExchangeChangesTheResultAndIsTrapped) {
  const Tensors whole = Run(program_, false).value();
  ASSERT_TRUE(Run(program_, true).value() == whole);
  int removed = 0;
  for (size_t at = 0; at < program_.steps.size(); ++at) {
    for (int64_t i = 0; i < std::ssize(program_.steps[at].exchanges);
         ++i, ++removed) {
      Program broken = program_;
      std::vector<Exchange>& exchanges = broken.steps[at].exchanges;
      const bool to_tiles = broken.buffers[exchanges[i].to].on_tiles();
      exchanges.erase(exchanges.begin() + i);
      EXPECT_FALSE(Run(broken, false).value() == whole) << "step " << at;
      if (to_tiles)
        EXPECT_ERROR(Run(broken, true), "a read of unwritten bytes in buffer");
    }
  }
  EXPECT_GE(removed, 5);
}

TEST_F(SimulationTest, CheckedModeTrapsOverlappingLiveBuffers) {
  const auto [at, operand] = AnOperand(program_);
  const BufferId result =
      program_.steps[at].compute.value_or(Compute()).outputs.at(0);
  std::ranges::fill(program_.buffers[operand].addresses, 0);
  std::ranges::fill(program_.buffers[result].addresses, 0);
  EXPECT_ERROR(Run(program_, true), "overlaps the live buffer");
}

TEST_F(SimulationTest, AnAddressOutsideTheTileIsRefusedInBothModes) {
  program_.buffers[AnOperand(program_).second].addresses[0] =
      target_.tile_bytes() - 8;
  EXPECT_ERROR(Run(program_, true), "out of range");
  EXPECT_ERROR(Run(program_, false), "out of range");
}

TEST_F(SimulationTest, AVertexCannotReadAnotherTile) {
  const auto [at, operand] = AnOperand(program_);
  Buffer& buffer = program_.buffers[operand];
  buffer.kind = BufferKind::kAlias;
  buffer.alias = program_.steps[at].exchanges[0].from;
  program_.steps[at].exchanges.clear();
  EXPECT_ERROR(Run(program_, false), "an alias of data on another tile");
}

TEST_F(SimulationTest, CyclesAreCountedFromTheProgram) {
  const Profile whole = Profiler(program_, target_, pool_).ProfileOf();
  EXPECT_EQ(whole.macs(), 12 * 10 * 32 * 16 * 9);
  program_.steps[AnOperand(program_).first].exchanges.clear();
  const Profile less = Profiler(program_, target_, pool_).ProfileOf();
  EXPECT_LT(less.cycles().exchange(), whole.cycles().exchange());
  EXPECT_EQ(less.cycles().compute(), whole.cycles().compute());
}

TEST_F(SimulationTest, NarrowPartialsRoundOnTheWay) {
  // Once an f16 sum reaches 2048, adding a block's total of 1 changes nothing.
  const Graph graph = ParseGraph(R"(
    %a = input() type=f16[1,1,128]
    %b = input() type=f16[1,128,1]
    %y = matmul(%a, %b)
    return "y" %y)")
                          .value();
  target_.set_tiles(1);
  std::vector<double> a(16 * 8, 1.0 / 16);
  std::fill_n(a.begin(), 16, 128);
  auto sum = [&](DType partials) {
    Program program =
        Lower(graph, target_, {.conv = {.partials = partials}}, pool_)
            .value()
            .program;
    for (Step& step : program.steps) {
      if (step.compute)
        std::get<vertex::Conv>(step.compute->vertex).method =
            ConvMethod::kMatrix;
    }
    const Tensors inputs = {
        Tensor::FromDoubles({DType::kF16, {1, 1, 128}}, a),
        Tensor::FromDoubles({DType::kF16, {1, 128, 1}}, std::vector(128, 1.0))};
    return Simulator::Load(program, target_, pool_)
        .value()
        ->Run(inputs)
        .value()[0]
        .Get(0)
        .ToDouble();
  };
  EXPECT_EQ(sum(DType::kF32), 2056);  // 2055, to the nearest even step.
  EXPECT_EQ(sum(DType::kF16), 2048);
}

TEST_F(SimulationTest, AProgramComesBackFromItsBytesWithoutItsValues) {
  const std::string bytes = EncodeProgram(program_).value();
  for (InitialValue& initial : program_.initial_values) initial.value = {};
  EXPECT_TRUE(DecodeProgram(bytes).value() == program_);
  EXPECT_ERROR(DecodeProgram(bytes.substr(0, bytes.size() - 3)),
               "can't be read");
}

TEST(DeterminismTest, ResNet50CompilesAndRunsToTheSameBytesOnAnyThreads) {
  const Model model = Model::FromBytes(MakeResNet50()).value();
  const Options options;
  TensorMap feeds;
  ASSERT_OK(AddRandomFeeds(model, options, 0, feeds));
  auto compile_and_run = [&](int threads) {
    ThreadPool pool(threads);
    const Graph graph =
        model.Import(0, BindFeeds(model, feeds).value()).value().graph;
    const Program program =
        LowerGraph(RunPasses(graph, PassesFor(graph, options)).value(), options,
                   {}, pool)
            .value()
            ->program;
    const Tensors outputs = Simulator::Load(program, options.target, pool)
                                .value()
                                ->Run({feeds["image"]})
                                .value();
    return std::vector{EncodeProgram(program).value(),
                       std::string(outputs[0].bytes()),
                       Profiler(program, options.target, pool)
                           .ProfileOf()
                           .SerializeAsString()};
  };
  const std::vector<std::string> first = compile_and_run(1);
  for (const int threads : {1, 2, 2})
    EXPECT_TRUE(compile_and_run(threads) == first) << threads;
}

}  // namespace
}  // namespace tilewright
