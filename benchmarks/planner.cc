// How long the conv planner takes for one layer on mk2.

#include "lowering/conv/planner.h"

#include "backend/target.h"
#include "benchmark/benchmark.h"

namespace tilewright {
namespace {

void Plan(benchmark::State& state, const ConvProblem& problem) {
  const Target target = LoadTarget("mk2").value();
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(
        PlanConv(target, problem, target.tile_bytes() / 3));
  }
}

ConvProblem Conv(int64_t batch, int64_t field, int64_t groups, int64_t channels,
                 int64_t kernel) {
  return {.sizes = {batch, field, field, groups, channels, channels, kernel,
                    kernel},
          .strides = {1, 1},
          .dilations = {1, 1},
          .resident = {false, true}};
}

BENCHMARK_CAPTURE(Plan, pointwise, Conv(1, 14, 1, 1024, 1));
BENCHMARK_CAPTURE(Plan, conv3x3, Conv(1, 56, 1, 64, 3));
BENCHMARK_CAPTURE(Plan, conv3x3_batch16, Conv(16, 56, 1, 64, 3));
BENCHMARK_CAPTURE(Plan, depthwise, Conv(1, 56, 144, 1, 3));
BENCHMARK_CAPTURE(Plan, serial_matmul,
                  ConvProblem{.sizes = {4096, 1, 4096, 8192}});

}  // namespace
}  // namespace tilewright
