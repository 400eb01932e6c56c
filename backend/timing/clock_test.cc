#include "backend/timing/clock.h"

#include "backend/program/program_text.h"
#include "backend/target.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Times an exchange of 1,000 floats, which are 4,000 bytes, between two
// layouts.
ProgramCost TimeRepeated(const Parts& from, const Parts& to,
                         std::vector<int64_t> replicas, BufferKind kind,
                         int steps) {
  const TensorType type{DType::kF32, {1000}};
  const Permutation order = Permutation::Identity(1);
  Program program{.tiles = 16};
  const BufferId source = program.buffers.Add({kind, type, {{from}, order}});
  const BufferId target = program.buffers.Add(
      {BufferKind::kTemporary, type, {{to}, order, std::move(replicas)}});
  program.steps.resize(
      steps, {.exchanges = {{program.sources.Add({type, source}), target}}});
  Target tiny = LoadTarget("tiny").value();
  tiny.set_exchange_setup_cycles(0);
  ThreadPool pool(1);
  return TimeProgram(program, FindPatterns(program, pool), tiny, pool);
}

StepCost Time(const Parts& from, const Parts& to,
              std::vector<int64_t> replicas = {0},
              BufferKind kind = BufferKind::kActivation) {
  return TimeRepeated(from, to, std::move(replicas), kind, 1).steps[0];
}

const Parts kOnTile0 = {{0, 1000, 0}};
const Parts kSpread = {
    {0, 250, 0}, {250, 250, 1}, {500, 250, 2}, {750, 250, 3}};

TEST(ClockTest, TheBusiestSenderOrReceiverDecides) {
  EXPECT_EQ(Time(kSpread, kSpread, {8}).exchange, 250);
  EXPECT_EQ(Time(kOnTile0, kSpread, {8}).exchange, 1000);
  EXPECT_EQ(Time(kSpread, kOnTile0, {8}).exchange, 1000);
  EXPECT_EQ(Time(kSpread, kOnTile0, {8}).sync, 150);
}

TEST(ClockTest, MulticastIsFreeAndNeighboursShareIt) {
  EXPECT_EQ(Time(kOnTile0, kOnTile0, {4, 6, 8, 10}).exchange, 1000);
  EXPECT_EQ(Time(kSpread, kOnTile0, {4, 5, 8, 9}).exchange, 500);
  EXPECT_EQ(Time(kSpread, kOnTile0, {5, 6}).exchange, 1000);
}

TEST(ClockTest, BlocksThatOverlapShareAMulticast) {
  EXPECT_EQ(Time(kOnTile0, {{0, 700, 2}, {300, 700, 4}}).exchange, 1000);
}

TEST(ClockTest, EqualExchangesShareTheirCode) {
  auto code = [](int steps) {
    return TimeRepeated(kSpread, kOnTile0, {8}, BufferKind::kActivation, steps)
        .code_bytes[8];
  };
  EXPECT_EQ(code(1) - code(0), 4 * 8);
  EXPECT_EQ(code(2) - code(1), 8);
}

TEST(ClockTest, ACopyWithinTilesNeedsNoSync) {
  EXPECT_EQ(Time(kSpread, kSpread).total(), 125);
}

TEST(ClockTest, AStreamTakesTheLongerOfTheLinkAndTheTiles) {
  const StepCost cost = Time(kOnTile0, kSpread, {0}, BufferKind::kHost);
  EXPECT_EQ(cost.host, 200);  // At 20 bytes a cycle.
  EXPECT_EQ(cost.host + cost.exchange, 250);
}

// Times the last step of a program on two tiles, at 1 GHz and round rates.
StepCost TimeText(std::string_view text) {
  Target target = LoadTarget("tiny").value();
  target.set_tiles(2);
  target.set_clock_hz(1e9);
  target.set_remote_bytes_per_second(0.5e9);
  const Program program = ParseProgram(text).value();
  ThreadPool pool(1);
  return TimeProgram(program, FindPatterns(program, pool), target, pool)
      .steps.back();
}

TEST(ClockTest, RemoteMemoryPaysItsLatencyOnceAndSendsAMulticastOnce) {
  const StepCost cost = TimeText(R"(tiles 2
      %b0 = remote f32[256]
      %b1 = temporary f32[256] replicas=[0, 1]
      %b2 = temporary f32[256]
      step
        %b1 = exchange(%b0)
        %b2 = exchange(%b0))");
  EXPECT_NEAR(cost.remote, 2000 + 2 * 1024 * 2, 1);
  EXPECT_EQ(cost.total(), 150 + cost.remote);
}

}  // namespace
}  // namespace tilewright
