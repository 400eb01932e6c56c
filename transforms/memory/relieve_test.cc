#include "transforms/memory/relieve.h"

#include "ir/compose.h"
#include "ir/footprint.h"
#include "transforms/autodiff/autodiff.h"
#include "transforms/memory/schedule.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

constexpr int64_t kLayers = 24;
constexpr int64_t kActivation = int64_t{64} * 32 * 4;

// A step of SGD on a chain of layers, whose weights are its state.
Graph Chain() {
  Builder builder;
  Values weights(kLayers);
  for (Value& w : weights)
    w = builder.Input("", {DType::kF32, {32, 32}}, InputRole::kState);
  Value x = builder.Input("x", {DType::kF32, {64, 32}});
  for (const Value& w : weights) x = Apply(Fn::kTanh, {Matmul(x, w) * 0.125});
  const Values gradients =
      Gradients(Reduce(Fn::kAdd, x, {0, 1}), weights).value();
  for (int64_t i = 0; i < kLayers; ++i)
    builder.AddOutput("", weights[i] - gradients[i]);
  return ScheduleOps(builder.Finish().value(), kLayers).value();
}

int64_t PeakOf(const Graph& graph) {
  return LastingBytes(graph) + Footprint(graph, kLayers).Peak();
}

Relieved RelievedTo(int64_t limit,
                    std::optional<double> remote_cycles_per_byte) {
  const Graph graph = Chain();
  Relieved relieved = Relieve(graph, limit,
                              {[](const Graph&, const Op&) { return 100.0; },
                               remote_cycles_per_byte})
                          .value();
  ExpectSameValues(graph, relieved.graph);
  EXPECT_LE(PeakOf(relieved.graph), relieved.peak);
  return relieved;
}

TEST(RelieveTest, WhatFitsIsLeftAlone) {
  const Relieved relieved = RelievedTo(PeakOf(Chain()), 1);
  EXPECT_EQ(relieved.cycles, 0);
  EXPECT_EQ(relieved.streamed_tensors, 0);
}

TEST(RelieveTest, RecomputingHalfTheActivationsCostsUnderOneMoreForwardPass) {
  const int64_t limit = PeakOf(Chain()) - kLayers / 2 * kActivation;
  const Relieved relieved = RelievedTo(limit, std::nullopt);
  EXPECT_LE(relieved.peak, limit);
  EXPECT_GT(relieved.recomputed_ops, 0);
  EXPECT_LE(relieved.recomputed_ops, 3 * kLayers);
}

TEST(RelieveTest, TheCheaperWayIsTaken) {
  const int64_t limit = PeakOf(Chain()) - 6 * kActivation;
  const Relieved slow_link = RelievedTo(limit, 10);
  EXPECT_EQ(slow_link.streamed_bytes + slow_link.spilled_bytes, 0);
  EXPECT_EQ(RelievedTo(limit, 1e-6).recomputed_ops, 0);
}

TEST(RelieveTest, WeightsThatCannotFitAreStreamed) {
  const int64_t limit = 8 * kActivation;
  EXPECT_GT(RelievedTo(limit, std::nullopt).peak, limit);
  const Relieved relieved = RelievedTo(limit, 10);
  EXPECT_LE(relieved.peak, limit);
  EXPECT_GT(relieved.streamed_tensors, 0);
}

}  // namespace
}  // namespace tilewright
