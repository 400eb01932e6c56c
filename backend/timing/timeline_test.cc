#include "backend/timing/timeline.h"

#include <deque>

#include "absl/strings/str_replace.h"
#include "backend/program/program_text.h"
#include "backend/program/program_verifier.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Programs on one tile, where a byte takes a cycle on every link and nothing
// has a fixed cost.
class TimelineTest : public testing::Test {
 protected:
  TimelineTest() {
    target_.set_tiles(1);
    target_.set_clock_hz(0x1p30);
    target_.set_host_bytes_per_second(0x1p30);
    target_.set_remote_bytes_per_second(0x1p30);
    target_.set_link_bytes_per_second(0x1p30);
    target_.set_link_latency_seconds(0);
    target_.set_remote_latency_cycles(0);
    target_.set_sync_cycles(0);
  }

  // Steps of the layer %l1 compute for `work` cycles.
  void AddChip(std::string_view text, int64_t work = 0) {
    const Program& program =
        programs_.emplace_back(ParseProgram(absl::StrCat(R"(tiles 1
            %l0 = "moves" "" %l1 = "works" "" %l2 = "loop" "" micro_batch_loop )",
                                                         text))
                                   .value());
    ProgramCost& cost = costs_.emplace_back(
        TimeProgram(program, VerifyProgram(program, target_, pool_).value(),
                    target_, pool_));
    TimedChip chip{std::ssize(chips_), &program, &cost};
    for (size_t at = 0; at < program.steps.size(); ++at) {
      chip.runs.push_back(program.steps[at].assumed_runs);
      if (program.steps[at].layer == LayerId(1)) cost.steps[at].compute = work;
    }
    chips_.push_back(chip);
  }

  // Takes `bytes` from the channel `from`, works, and sends as many to `to`, in
  // each of `trips` trips. A negative channel is left out.
  void AddStage(int from, int64_t work, int to, int64_t bytes,
                int64_t trips = 1) {
    const std::string step = absl::StrCat("\nstep assumed_runs=", trips);
    AddChip(absl::StrCat(
                absl::StrReplaceAll(
                    "%b0 = link u8[N] %b1 = activation u8[N] addresses=[0]",
                    {{"N", absl::StrCat(bytes)}}),
                from < 0 ? ""
                         : absl::StrCat(step, " link=(received=%b0 channel=",
                                        from, ") %b1 = exchange(%b0)"),
                step, " layer=%l1",
                to < 0 ? ""
                       : absl::StrCat(step, " link=(sent=%b0 channel=", to,
                                      ") %b0 = exchange(%b1)"),
                trips == 1 ? "" : step + " layer=%l2 jump=(to=0)"),
            work);
  }

  Timeline Time(int64_t micro_batches = 1) const {
    return TimelineOf(chips_, std::ssize(chips_), {1, micro_batches}, target_);
  }
  static double Busy(const Timeline& timeline, Resource resource) {
    return timeline.busy[static_cast<size_t>(resource)];
  }

  Target target_ = LoadTarget("tiny").value();
  ThreadPool pool_{1};
  std::deque<Program> programs_;
  std::deque<ProgramCost> costs_;
  std::vector<TimedChip> chips_;
};

constexpr std::string_view kPrefetch = R"(
    %b0 = remote u8[400]
    %b1 = temporary u8[400] addresses=[0]
    step assumed_runs=3 in_background=true
      %b1 = exchange(%b0)
    step assumed_runs=3 layer=%l1
    step assumed_runs=3 awaits=0)";

TEST_F(TimelineTest, WorkHidesAShorterTransfer) {
  AddChip(kPrefetch, 500);
  const Timeline timeline = Time();
  EXPECT_EQ(timeline.latency.total(), 3 * 500);
  EXPECT_EQ(timeline.latency[Cause::kRemote], 0);
  EXPECT_EQ(Busy(timeline, Resource::kMemory), 3 * 400);
}

TEST_F(TimelineTest, ALongerTransferIsTheCriticalPath) {
  AddChip(kPrefetch, 100);
  const Timeline timeline = Time();
  EXPECT_EQ(timeline.latency[Cause::kRemote], 3 * 400);
  EXPECT_EQ(timeline.latency[Cause::kCompute], 0);
  EXPECT_EQ(timeline.steps[2][Cause::kRemote], 3 * 300);
  for (const Activity& activity : timeline.activities)
    EXPECT_EQ(activity.is_critical, activity.resource == Resource::kMemory);
}

TEST_F(TimelineTest, TransfersQueueForTheirResourceAndShareTheirLatency) {
  target_.set_remote_latency_cycles(50);
  AddChip(R"(
      %b0 = remote u8[400]
      %b1 = temporary u8[400] addresses=[0]
      %b2 = temporary u8[400] addresses=[400]
      step in_background=true
        %b1 = exchange(%b0)
      step in_background=true
        %b2 = exchange(%b0)
      step awaits=0
      step awaits=1)");
  EXPECT_EQ(Time().latency.total(), 400 + 400 + 50);
}

constexpr std::string_view kDoubleBuffered = R"(
    %b0 = host u8[400]
    %b1 = temporary u8[400] addresses=[0]
    %b2 = host u8[80]
    %b3 = temporary u8[80] addresses=[400]
    step awaits=1
    step in_background=true
      %b1 = exchange(%b0)
    step layer=%l1
    step awaits=4
    step in_background=true
      %b2 = exchange(%b3))";

TEST_F(TimelineTest, TheNextInputArrivesWhileARunComputes) {
  AddChip(kDoubleBuffered, 1000);
  EXPECT_EQ(Time().latency.total(), 400 + 1000 + 80);
  EXPECT_EQ(Time().period, 1000);
}

TEST_F(TimelineTest, ASlowHostLinkBoundsTheThroughput) {
  AddChip(kDoubleBuffered, 100);
  EXPECT_EQ(Time().latency.total(), 400 + 100 + 80);
  EXPECT_EQ(Time().period, 400 + 80);
}

TEST_F(TimelineTest, BothEndsPayForAMessage) {
  target_.set_link_latency_seconds(0x1p-24);
  AddStage(-1, 1000, 0, 400);
  AddStage(0, 700, -1, 400);
  EXPECT_EQ(Time().latency[Cause::kChipLink], 400 + 64);
  EXPECT_EQ(Time().latency[Cause::kCompute], 1000 + 700);
  EXPECT_EQ(Time().period, 1000 + 400);
}

TEST_F(TimelineTest, MessagesThatCrossOneLinkTakeTurns) {
  AddStage(-1, 0, 0, 400);
  AddStage(-1, 0, 1, 400);
  AddStage(0, 0, -1, 400);
  AddStage(1, 0, -1, 400);
  AddStage(-1, 0, -1, 400);
  EXPECT_EQ(Time().latency.total(), 800);
  target_.set_link_topology("switch");
  EXPECT_EQ(Time().latency.total(), 400);
}

class PipelineTest : public TimelineTest,
                     public testing::WithParamInterface<int64_t> {};

TEST_P(PipelineTest, FillsAndThenKeepsThePaceOfItsSlowestStage) {
  const int64_t trips = GetParam();
  AddStage(-1, 100, 0, 40, trips);
  AddStage(0, 500, 1, 40, trips);
  AddStage(1, 200, -1, 40, trips);
  EXPECT_EQ(Time(trips).latency.total(), 100 + trips * (40 + 500 + 40) + 200);
}
INSTANTIATE_TEST_SUITE_P(Trips, PipelineTest,
                         testing::Values(2, 50, 1'000'000));

TEST_F(TimelineTest, AMessageThatNobodySendsEndsAnyway) {
  AddStage(7, 100, -1, 40);
  AddStage(8, 100, -1, 40);
  EXPECT_EQ(Time().latency.total(), 140);
}

TEST_F(TimelineTest, AnAllToAllTakesAsLongAsItsFullestLink) {
  AddChip(R"(
      %b0 = link u8[8,100]
      %b1 = link u8[8,100]
      step link=(sent=%b0 received=%b1))");
  EXPECT_EQ(Time().latency[Cause::kChipLink], 8 * 100);
  target_.set_link_topology("switch");
  EXPECT_EQ(Time().latency[Cause::kChipLink], 7 * 100);
}

}  // namespace
}  // namespace tilewright
