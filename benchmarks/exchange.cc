// How fast the simulator expands and runs exchanges on mk2, beside memcpy.

#include <cstring>

#include "backend/target.h"
#include "benchmark/benchmark.h"
#include "lowering/layout/partition.h"
#include "simulator/chip/simulator.h"

namespace tilewright {
namespace {

constexpr int64_t kSide = 1024;

Layout Grid(int64_t rows, int64_t columns) {
  Layout layout = Layout::Whole({kSide, kSide});
  layout.axes = {Cut({0, kSide}, rows), Cut({0, kSide}, columns)};
  AssignTiles(layout);
  return layout;
}

// One step that moves a matrix, through `view`, from a grid of blocks to `to`.
Program OneExchange(const View& view, const Layout& to) {
  const TensorType type{DType::kF32, {kSide, kSide}};
  Program program{.tiles = LoadTarget("mk2").value().tiles()};
  const LayerId layer = program.layers.Add({});
  auto buffer = [&](const Layout& layout, int64_t address) {
    return program.buffers.Add(
        {.type = type,
         .layout = layout,
         .layer = layer,
         .addresses = std::vector(layout.instance_count(), address)});
  };
  const SourceId stored = program.sources.Add({type, buffer(Grid(32, 32), 0)});
  const SourceId viewed = program.sources.Add({type, view, {stored}});
  program.steps.push_back(
      {.layer = layer, .exchanges = {{viewed, buffer(to, 4096)}}});
  return program;
}

Program Regrid() {
  return OneExchange(op::Reshape{{kSide, kSide}}, Grid(128, 8));
}
Program Transposed() {
  return OneExchange(op::Permute{Permutation::ComesFrom({1, 0}).value()},
                     Grid(32, 32));
}
Program Multicast() {
  Layout shared = Grid(128, 1);
  for (Part& part : shared.axes[0]) part.tile *= 8;
  shared.replicas = {0, 1, 2, 3, 4, 5, 6, 7};
  return OneExchange(op::Reshape{{kSide, kSide}}, shared);
}

void Expand(benchmark::State& state, const Program& program) {
  const Target target = LoadTarget("mk2").value();
  ThreadPool pool(1);
  while (state.KeepRunning()) CHECK_OK(Simulator::Load(program, target, pool));
}

void Deliver(benchmark::State& state, const Program& program) {
  const Target target = LoadTarget("mk2").value();
  ThreadPool pool(1);
  const auto simulator = Simulator::Load(program, target, pool).value();
  while (state.KeepRunning()) CHECK_OK(simulator->Run({}));
  const Buffer& to = program.buffers[program.steps[0].exchanges[0].to];
  state.SetBytesProcessed(state.iterations() * to.type.bytes() *
                          std::ssize(to.layout.replicas));
}

void Memcpy(benchmark::State& state) {
  const std::vector<float> from(kSide * kSide);
  std::vector<float> to(from.size());
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(
        std::memcpy(to.data(), from.data(), from.size() * sizeof(float)));
  }
  state.SetBytesProcessed(state.iterations() * kSide * kSide * 4);
}

BENCHMARK_CAPTURE(Expand, regrid, Regrid());
BENCHMARK_CAPTURE(Expand, multicast, Multicast());
BENCHMARK_CAPTURE(Deliver, regrid, Regrid());
BENCHMARK_CAPTURE(Deliver, transposed, Transposed());
BENCHMARK_CAPTURE(Deliver, multicast, Multicast());
BENCHMARK(Memcpy);

}  // namespace
}  // namespace tilewright
