#include "backend/machine/machine_model.h"

#include "ir/shape.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Round figures, and rates that are exact in binary: a byte takes 1 cycle to
// the host, 2 to remote memory and 4 over a link.
Target RoundTarget() {
  Target target = LoadTarget("tiny").value();
  target.set_clock_hz(1024);
  target.set_sync_cycles(10);
  target.set_exchange_setup_cycles(100);
  target.set_exchange_bytes_per_cycle(4);
  target.set_paired_exchange_bytes_per_cycle(8);
  target.set_load_bytes_per_cycle(16);
  target.set_host_bytes_per_second(1024);
  target.set_remote_bytes_per_second(512);
  target.set_remote_latency_cycles(1000);
  target.set_link_bytes_per_second(256);
  target.set_link_latency_seconds(0.5);
  return target;
}

class MachineModelTest : public testing::Test {
 protected:
  Dims Cycles(const StepTraffic& step) const {
    const auto [sync, exchange, host, remote] = machine_.CyclesOf(step);
    return {sync, exchange, host, remote};
  }

  const Target target_ = RoundTarget();
  const MachineModel machine_{target_};
};

TEST_F(MachineModelTest, ARunTakesWholeCycles) {
  EXPECT_EQ(machine_.RunCycles(2), 1);
  EXPECT_EQ(machine_.RunCycles(33), 9);
  EXPECT_EQ(machine_.RunCycles(33, CopyPath::kPaired), 5);
  EXPECT_EQ(machine_.RunCycles(33, CopyPath::kLocal), 3);
}

TEST_F(MachineModelTest, OnlyAStepThatLeavesATileSyncs) {
  EXPECT_EQ(Cycles({.busiest_tile = 7}), (Dims{0, 7, 0, 0}));
  EXPECT_EQ(Cycles({.busiest_tile = 7, .crosses_tiles = true}),
            (Dims{10, 107, 0, 0}));
  EXPECT_EQ(machine_.ExchangeCycles(28), 10 + 107);
}

TEST_F(MachineModelTest, AStreamHidesTheTilesOwnWork) {
  EXPECT_EQ(Cycles({.busiest_tile = 50, .host_bytes = 64}),
            (Dims{10, 0, 64, 0}));
  EXPECT_EQ(Cycles({.busiest_tile = 70, .host_bytes = 64}),
            (Dims{10, 6, 64, 0}));
}

TEST_F(MachineModelTest, RemoteMemorySharesTheHostLink) {
  EXPECT_EQ(Cycles({.host_bytes = 64, .remote_bytes = 32}),
            (Dims{10, 0, 64 + 1064, 1064}));
}

TEST_F(MachineModelTest, EachHopPaysTheLatencyAndTheBytes) {
  EXPECT_EQ(machine_.LinkCycles(16), 64);
  EXPECT_EQ(machine_.LinkLatency(3, 4096), 3 * 512);
}

}  // namespace
}  // namespace tilewright
