#include "compiler/sharing.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "backend/machine/machine_model.h"
#include "compiler/op_cycles.h"
#include "compiler/passes.h"
#include "ir/pass_manager.h"
#include "support/text.h"
#include "transforms/language/expand_attention.h"
#include "transforms/memory/stream.h"
#include "transforms/parallel/shard.h"

namespace tilewright {
namespace {

int64_t ConstantBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Parameter& one : ParametersOf(graph))
    bytes += one.type().packed_bytes();
  return bytes;
}

int64_t KeyHeads(const Graph& graph) {
  int64_t heads = 0;
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Attend>()) heads += graph.type(op.operands[1]).shape[2];
  }
  return heads;
}

// Says what each chip holds whole, if that is much. Otherwise it is empty.
std::string WhatStaysWhole(const Graph& whole, const Graph& shard,
                           int64_t shards) {
  const double share =
      static_cast<double>(ConstantBytes(shard)) /
      static_cast<double>(std::max<int64_t>(1, ConstantBytes(whole)));
  std::vector<std::string> kept;
  if (share > 1 / static_cast<double>(shards) + 0.25)
    kept.push_back(
        absl::StrFormat("%.0f%% of the weights", 100 * std::min(share, 1.0)));
  if (KeyHeads(whole) > 0 && KeyHeads(shard) == KeyHeads(whole))
    kept.emplace_back("all of the key/value cache");
  if (kept.empty()) return "";
  return absl::StrCat(". Each chip still holds ", absl::StrJoin(kept, " and "),
                      ", since channels or heads don't divide among ", shards);
}

// The reason is only that of WhatStaysWhole.
absl::StatusOr<Shared> Share(Graph graph, int64_t shards, int64_t chips,
                             const std::optional<CacheShape>& caches,
                             const Options& options) {
  Shared shared{std::move(graph), shards, chips / shards};
  if (shards > 1) {
    auto shard = [&](const Graph& whole) {
      return ShardGraph(whole, shards, options.conv.inter_chip_partials);
    };
    ABSL_ASSIGN_OR_RETURN(
        Graph own,
        RunPass({"shard", shard, /*enters_bodies=*/true}, shared.graph));
    shared.reason = WhatStaysWhole(shared.graph, own, shards);
    shared.graph = std::move(own);
  }
  if (!caches) return shared;
  auto expand = [&](const Graph& plain) {
    return ExpandAttention(
        plain, {*caches, MayStream(options), WeightPackingOf(options)});
  };
  ABSL_ASSIGN_OR_RETURN(shared.graph, RunPass({"expand_attention", expand,
                                               /*enters_bodies=*/true},
                                              shared.graph));
  return shared;
}

double CollectiveCycles(const Graph& graph, const Target& target) {
  const MachineModel machine(target);
  double cycles = 0;
  for (const Op& op : graph.ops()) {
    for (const GraphRef& body : BodiesOf(op.attrs))
      cycles += TripsOf(op) * CollectiveCycles(*body, target);
    if (const auto* swap = op.As<op::AllToAll>()) {
      cycles +=
          RoughLinkCycles(target, graph, op) +
          static_cast<double>(
              machine.LinkLatency(swap->peers / 2,
                                  graph.type(op.operands[0]).packed_bytes()) +
              machine.CollectiveLatency(swap->peers));
    }
  }
  return cycles;
}

// One way to share the chips, by rough costs.
struct Forecast {
  int64_t shards = 1;
  int64_t bytes = 0;  // Of weights and caches, on each chip.
  bool fits = false;
  double seconds = 0;  // For one run through all stages.

  auto rank() const {
    return std::pair(!fits, fits ? seconds : static_cast<double>(bytes));
  }
};

Forecast Predict(const Graph& graph, int64_t shards, int64_t stages,
                 const Options& options) {
  const Target& target = options.target;
  const MachineModel machine(target);
  // The rest of a tile goes to code and temporaries.
  const int64_t on_tiles = target.tiles() * target.tile_bytes() * 2 / 3;
  Forecast forecast{shards, ConstantBytes(graph) / stages};
  forecast.fits =
      forecast.bytes <= (MayStream(options)
                             ? std::max(target.remote_bytes(), on_tiles)
                             : on_tiles);
  double cycles = CollectiveCycles(graph, target);
  for (const Op& op : graph.ops()) cycles += RoughCycles(target, graph, op);
  double streamed =
      machine.StreamsWeights() ? 0 : -static_cast<double>(stages * on_tiles);
  for (const Streamable& weight : FindWeights(graph))
    streamed += weight.traffic;
  if (MayStream(options) && streamed > 0)
    cycles += machine.RemoteCycles(streamed);
  forecast.seconds = cycles / target.clock_hz();
  return forecast;
}

std::string Describe(int64_t shards, int64_t stages) {
  const std::string tensor =
      absl::StrCat("tensor parallelism over ", shards, " chips");
  const std::string pipeline =
      absl::StrCat("a pipeline of ", stages, " stages");
  return shards == 1   ? pipeline
         : stages == 1 ? tensor
                       : absl::StrCat(pipeline, ", each with ", tensor);
}

absl::StatusOr<Shared> Choose(const Graph& graph, int64_t chips,
                              const std::optional<CacheShape>& caches,
                              const Options& options) {
  Shared best;
  std::optional<Forecast> to_beat;
  std::vector<std::string> figures;
  for (int64_t shards = 1; shards <= chips; ++shards) {
    if (chips % shards != 0) continue;
    ABSL_ASSIGN_OR_RETURN(Shared own,
                          Share(graph, shards, chips, caches, options));
    const Forecast forecast =
        Predict(own.graph, shards, chips / shards, options);
    figures.push_back(absl::StrCat(
        shards, forecast.fits
                    ? absl::StrFormat(": %.3g ms", forecast.seconds * 1e3)
                    : absl::StrCat(": no room for ",
                                   FormatBytes(forecast.bytes), " a chip")));
    if (to_beat && to_beat->rank() <= forecast.rank()) continue;
    to_beat = forecast;
    best = std::move(own);
  }
  best.reason = absl::StrCat(
      "Chose ", Describe(best.shards, best.stages), ", since it ",
      to_beat && to_beat->fits ? "has the least latency"
                               : "needs the least memory",
      " by rough costs. By the chips that share a layer, those are ",
      absl::StrJoin(figures, "; "), best.reason);
  return best;
}

}  // namespace

absl::StatusOr<Shared> ShareAmongChips(Graph optimised,
                                       const std::optional<CacheShape>& caches,
                                       const Options& options) {
  const int64_t named = std::ssize(options.stages) + 1;
  const int64_t chips =
      options.chips.value_or(named * options.shards.value_or(1));
  const bool trains = optimised.state_count() > 0;
  const Parallel parallel =
      options.parallel.value_or(caches ? Parallel::kAuto : Parallel::kPipeline);
  if (parallel == Parallel::kAuto && !options.shards && named == 1 &&
      chips > 1 && !trains)
    return Choose(optimised, chips, caches, options);
  const bool shards_all =
      parallel == Parallel::kTensor || (parallel == Parallel::kAuto && !trains);
  const int64_t shards =
      options.shards.value_or(shards_all ? chips / named : 1);
  ABSL_ASSIGN_OR_RETURN(Shared shared, Share(std::move(optimised), shards,
                                             chips, caches, options));
  if (chips > 1 && (options.parallel || options.shards)) {
    shared.reason = absl::StrCat("Used ", Describe(shards, shared.stages),
                                 trains ? ", as training does" : ", as asked",
                                 shared.reason);
  }
  return shared;
}

}  // namespace tilewright
