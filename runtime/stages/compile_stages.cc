#include "runtime/stages/compile_stages.h"

#include <algorithm>
#include <utility>

#include "runtime/op_cycles.h"
#include "support/suggestion.h"
#include "support/text.h"
#include "transforms/stages/balance.h"

namespace tilewright {
namespace {

constexpr int kMaxRounds = 3;
// Stages this close to their mean are not worth compiling again for.
constexpr double kEvenEnough = 1.05;

absl::StatusOr<std::vector<size_t>> NamedCuts(
    const std::vector<LayerLoad>& layers,
    const std::vector<std::string>& nodes) {
  std::vector<std::string> names(layers.size());
  std::ranges::transform(layers, names.begin(), &LayerLoad::name);
  std::vector<size_t> firsts = {0};
  for (const std::string& node : nodes) {
    const size_t first = std::ranges::find(names, node) - names.begin();
    if (first == names.size()) {
      return Invalid(
          "a stage can't start at ", Quoted(node),
          ": no such node is left after fusion, among the report's layers",
          Suggestion(node, names));
    }
    if (first <= firsts.back()) {
      return Invalid("a stage can't start at ", Quoted(node),
                     ": it must come after ", Quoted(names[firsts.back()]),
                     ", where the stage before starts");
    }
    firsts.push_back(first);
  }
  return firsts;
}

size_t EndOf(const std::vector<size_t>& firsts, size_t stage, size_t layers) {
  return stage + 1 < firsts.size() ? firsts[stage + 1] : layers;
}

absl::StatusOr<CompiledStages> CompileCut(const Graph& graph,
                                          const std::vector<LayerLoad>& layers,
                                          const std::vector<size_t>& firsts,
                                          int64_t capacity,
                                          const Options& options,
                                          LowerOptions how, ThreadPool& pool) {
  CompiledStages compiled;
  Cuts cuts{.tiles = options.target.tiles()};
  for (size_t stage = 0; stage < firsts.size(); ++stage) {
    int64_t& budget = cuts.stash_budgets.emplace_back(capacity);
    compiled.first_layers.push_back(layers[firsts[stage]].name);
    for (size_t i = firsts[stage]; i < EndOf(firsts, stage, layers.size());
         ++i) {
      cuts.stage_of_node[layers[i].name] = static_cast<int>(stage);
      budget -= layers[i].lasting_bytes;
    }
  }
  ABSL_ASSIGN_OR_RETURN(compiled.stages,
                        SplitIntoStages(graph, how.state, cuts));
  for (StageGraph& stage : compiled.stages.graphs) {
    how.state = stage.state;
    ABSL_ASSIGN_OR_RETURN(
        compiled.chips.emplace_back(),
        LowerGraph(std::exchange(stage.graph, {}), options, how, pool));
  }
  return compiled;
}

}  // namespace

absl::StatusOr<int64_t> StageCount(const Options& options) {
  const int64_t named = std::ssize(options.stages) + 1;
  const int64_t count = options.chips.value_or(named);
  if (count < 1 || count > kMaxChips)
    return Invalid("chips must be from 1 to ", kMaxChips, ", not ", count);
  if (named > 1 && count != named)
    return Invalid("the cuts make ", named, " stages, but there are chips for ",
                   count);
  return count;
}

absl::StatusOr<CompiledStages> CompileStages(const Graph& graph,
                                             const Options& options,
                                             const LowerOptions& how,
                                             ThreadPool& pool) {
  const Target& target = options.target;
  ABSL_ASSIGN_OR_RETURN(const int64_t count, StageCount(options));
  std::vector<LayerLoad> layers =
      LoadsOf(graph, how.state, [&](const Graph& owner, const Op& op) {
        return RoughCycles(target, owner, op);
      });
  if (std::ssize(layers) < count) {
    return Invalid(count,
                   " stages need as many layers with work of their own, but "
                   "the model has ",
                   layers.size());
  }
  const int64_t capacity = target.tiles() * target.tile_bytes() * 3 / 4;
  if (!options.stages.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> firsts,
                          NamedCuts(layers, options.stages));
    return CompileCut(graph, layers, firsts, capacity, options, how, pool);
  }

  StageLimits limits{capacity, RemoteCyclesPerByte(target),
                     target.clock_hz() / target.link_bytes_per_second()};
  CompiledStages best;
  std::pair<bool, int64_t> best_rank;
  std::vector<std::vector<size_t>> tried;
  for (int round = 0; round < kMaxRounds; ++round) {
    const std::vector<size_t> firsts = Balance(layers, count, limits);
    if (std::ranges::find(tried, firsts) != tried.end()) break;
    tried.push_back(firsts);
    ABSL_ASSIGN_OR_RETURN(
        CompiledStages next,
        CompileCut(graph, layers, firsts, capacity, options, how, pool));
    const Profile profile = ProfileOf(next, target);
    int64_t slowest = 0;
    double mean = 0;
    for (int stage = 0; stage < count; ++stage) {
      const int64_t cycles = profile.stages(stage).cycles();
      slowest = std::max(slowest, cycles);
      mean += static_cast<double>(cycles) / static_cast<double>(count);
      // Its layers now stand for what it took, its links and streams included.
      const auto own = absl::MakeSpan(layers).subspan(
          firsts[stage], EndOf(firsts, stage, layers.size()) - firsts[stage]);
      double expected = 1;
      for (const LayerLoad& layer : own) expected += layer.cycles;
      for (LayerLoad& layer : own)
        layer.cycles *= static_cast<double>(cycles) / expected;
    }
    if (profile.fits()) limits.cycles_per_excess_byte = 0;
    if (const std::pair rank(!profile.fits(), slowest);
        round == 0 || rank < best_rank)
      std::tie(best, best_rank) = std::pair(std::move(next), rank);
    // With few layers in a stage, the cuts are too coarse for measuring to
    // help.
    if (profile.fits() && (static_cast<double>(slowest) <= kEvenEnough * mean ||
                           std::ssize(layers) < 4 * count))
      break;
  }
  return best;
}

}  // namespace tilewright
