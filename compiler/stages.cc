#include "compiler/stages.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "backend/timing/package_profile.h"
#include "compiler/op_cycles.h"
#include "ir/footprint.h"
#include "ir/module.h"
#include "ir/pass_manager.h"
#include "ir/printer.h"
#include "support/suggestion.h"
#include "support/text.h"
#include "transforms/stages/balance.h"
#include "transforms/stages/messages.h"
#include "transforms/stages/split.h"

namespace tilewright {
namespace {

constexpr int kMaxRounds = 5;
constexpr int kRoundsForAnyFit = 2;
// Stages this close to each other are not worth compiling again for.
constexpr double kEvenEnough = 1.1;

absl::Status NoSuchLayer(const std::string& node,
                         const std::vector<std::string>& names) {
  return Invalid(
      "a stage can't start at ", Quoted(node),
      ": no such node is left after fusion, among the report's layers",
      Suggestion(node, names));
}

absl::StatusOr<std::vector<size_t>> NamedCuts(
    const std::vector<LayerLoad>& layers,
    const std::vector<std::string>& nodes) {
  std::vector<std::string> names(layers.size());
  std::ranges::transform(layers, names.begin(), &LayerLoad::name);
  std::vector<size_t> firsts = {0};
  for (const std::string& node : nodes) {
    const size_t first = std::ranges::find(names, node) - names.begin();
    if (first == names.size()) return NoSuchLayer(node, names);
    if (first <= firsts.back()) {
      return Invalid("a stage can't start at ", Quoted(node),
                     ": it must come after ", Quoted(names[firsts.back()]),
                     ", where the stage before starts");
    }
    firsts.push_back(first);
  }
  return firsts;
}

class Cutter {
 public:
  Cutter(const Graph& graph, std::vector<LayerLoad> layers, int64_t count,
         const Options& options, LowerOptions how, ThreadPool& pool)
      : graph_(graph),
        layers_(std::move(layers)),
        options_(options),
        target_(options.target),
        how_(std::move(how)),
        pool_(pool),
        // The rest of a tile goes to code and temporaries.
        capacity_(target_.tiles() * target_.tile_bytes() * 2 / 3),
        recomputes_(count),
        rooms_(count),
        held_(count) {
    // Training reads a weight twice, and reads and writes a sum.
    const double passes = graph.state_count() > 0 ? 2 : 1;
    const MachineModel machine(target_);
    streaming_cycles_per_byte_ = machine.RemoteCycles(passes);
    models_.assign(count, {capacity_, streaming_cycles_per_byte_,
                           machine.LinkCyclesPerByte()});
    for (int64_t stage = 1; stage + 1 < count; ++stage) {
      models_[stage].stashed_inputs =
          std::min(2 * (count - 1 - stage), MicroBatchesOf(graph) - 1);
    }
    if (MayStream(options)) return;
    // Optimizer state must lie with its weight, though no micro-batch reads it.
    const double scale =
        static_cast<double>(LastingBytes(graph)) /
        static_cast<double>(std::max<int64_t>(1, Sum(layers_).lasting_bytes));
    for (LayerLoad& layer : layers_) {
      layer.lasting_bytes = static_cast<int64_t>(
          static_cast<double>(layer.lasting_bytes) * std::max(1.0, scale));
    }
  }

  absl::StatusOr<Package> Compile(const std::vector<size_t>& firsts) {
    Cuts cuts{.tiles = target_.tiles()};
    for (size_t stage = 0; stage < firsts.size(); ++stage) {
      const absl::Span<const LayerLoad> own = LayersOf(firsts, stage);
      cuts.stash_budgets.push_back(
          recomputes_[stage] ? 0 : capacity_ - Sum(own).lasting_bytes);
      for (const LayerLoad& layer : own)
        cuts.stage_of_node[layer.name] = static_cast<int>(stage);
    }
    ABSL_ASSIGN_OR_RETURN(Stages split, SplitIntoStages(graph_, cuts));
    Package package{{}, split.batches, split.micro_batches, split.overlap};
    LowerOptions how = how_;
    for (size_t stage = 0; stage < firsts.size(); ++stage) {
      StageGraph& own = split.graphs[stage];
      how.room = rooms_[stage];
      // The split gives several graphs, so it is a pass for each of them.
      auto take = [&](const Graph&) -> absl::StatusOr<Graph> {
        if (!MayStream(options_)) return std::move(own.graph);
        return CutMessages(own.graph, capacity_ / 3);
      };
      ABSL_ASSIGN_OR_RETURN(
          const Graph graph,
          RunPass({"split_stages", take, /*enters_bodies=*/true}, graph_));
      ABSL_ASSIGN_OR_RETURN(
          std::unique_ptr<ChipProgram> chip,
          LowerGraph(graph, options_, how, pool_, /*is_stage=*/true));
      if (!options_.dump_ir.empty())
        chip->dumps["split_stages.ir"] = ToText(graph, kMaxDumpedElements);
      package.stages.push_back({std::move(chip), own.inputs, own.outputs,
                                layers_[firsts[stage]].name, own.recomputes});
    }
    return package;
  }

  // Each round corrects the model of each stage by what it turned out to take.
  absl::StatusOr<Package> CompileBalanced() {
    Package best;
    std::tuple<bool, int64_t, int64_t> best_rank;
    std::set<std::pair<std::vector<size_t>, std::vector<bool>>> tried;
    for (int round = 0;
         round < (options_.takes_first_fit ? kRoundsForAnyFit : kMaxRounds);
         ++round) {
      const std::vector<size_t> firsts = Balance(layers_, models_);
      if (!tried.emplace(firsts, recomputes_).second) break;
      ABSL_ASSIGN_OR_RETURN(Package next, Compile(firsts));
      const Profile profile = ProfileOf(next);
      for (int stage = 0; stage < profile.stages_size(); ++stage)
        Learn(stage, firsts, next, profile.stages(stage));
      const auto [fastest, slowest] =
          std::ranges::minmax(profile.stages(), {}, &Profile::Stage::cycles);
      if (const std::tuple rank(!profile.fits(), slowest.cycles(),
                                -fastest.cycles());
          round == 0 || rank < best_rank)
        std::tie(best, best_rank) = std::pair(std::move(next), rank);
      const bool is_even = static_cast<double>(slowest.cycles()) <=
                           kEvenEnough * static_cast<double>(fastest.cycles());
      // With few layers in a stage, the cuts are too coarse for measuring to
      // help.
      if (profile.fits() && (options_.takes_first_fit || is_even ||
                             layers_.size() < kFewLayers * firsts.size()))
        break;
    }
    return best;
  }

 private:
  static constexpr size_t kFewLayers = 8;

  static LayerLoad Sum(absl::Span<const LayerLoad> layers) {
    LayerLoad sum{.crossing_bytes = layers[0].crossing_bytes};
    for (const LayerLoad& layer : layers) {
      sum.cycles += layer.cycles;
      sum.lasting_bytes += layer.lasting_bytes;
    }
    return sum;
  }

  absl::Span<const LayerLoad> LayersOf(const std::vector<size_t>& firsts,
                                       size_t stage) const {
    const size_t end =
        stage + 1 < firsts.size() ? firsts[stage + 1] : layers_.size();
    return absl::MakeSpan(layers_).subspan(firsts[stage], end - firsts[stage]);
  }

  void Learn(int stage, const std::vector<size_t>& firsts,
             const Package& compiled, const Profile::Stage& took) {
    StageModel& model = models_[stage];
    const absl::Span<const LayerLoad> layers = LayersOf(firsts, stage);
    const LayerLoad load = Sum(layers);
    if (took.peak_tile_bytes() <= target_.tile_bytes())
      model.measured[{firsts[stage], firsts[stage] + layers.size()}] =
          static_cast<double>(took.cycles());
    const int64_t lasting =
        load.lasting_bytes + model.stashed_inputs * load.crossing_bytes;
    // A little streaming, such as a gather's rows, is part of the work.
    const int64_t streaming =
        took.remote_cycles() * 16 > took.cycles() ? took.remote_cycles() : 0;
    // The next fit starts from this room, unless shortage has shrunk it.
    rooms_[stage] = streaming == 0
                        ? std::optional(compiled.stages[stage].chip->room)
                        : std::nullopt;
    const double crossing = static_cast<double>(load.crossing_bytes) *
                            model.cycles_per_crossing_byte;
    // A stage that is short of memory also recomputes more than it would with
    // fewer layers, which says little about those.
    if (streaming == 0 || held_[stage] == 0) {
      model.slowdown =
          std::max(1.0,
                   static_cast<double>(took.cycles() - streaming) - crossing) /
          std::max(1.0, load.cycles);
    }
    const int64_t excess =
        static_cast<int64_t>(static_cast<double>(streaming) /
                             streaming_cycles_per_byte_) +
        std::max<int64_t>(0, took.peak_tile_bytes() - target_.tile_bytes()) *
            target_.tiles();
    // Its slowdown holds only as long as it goes on doing so.
    if (compiled.stages[stage].recomputes) recomputes_[stage] = true;
    const bool stashes_all = compiled.micro_batches > 1 &&
                             stage + 1 < std::ssize(models_) &&
                             !recomputes_[stage];
    if (excess == 0) {
      held_[stage] = std::max(held_[stage], lasting);
      model.room = std::max(model.room, held_[stage]);
    } else if (stashes_all) {
      // A second forward pass is far cheaper than streaming.
      recomputes_[stage] = true;
      model.slowdown *= 4.0 / 3;
      model.measured.clear();
    } else {
      // Each layer also brings activations, so the cost rises faster than the
      // weights do. The room is above what the stage has held, and not far
      // below what it holds now.
      const int64_t least = held_[stage] > 0 && held_[stage] < lasting
                                ? (3 * held_[stage] + lasting) / 4
                                : lasting * 3 / 4;
      model.room = std::max(lasting - excess, least);
      model.cycles_per_excess_byte =
          streaming_cycles_per_byte_ * static_cast<double>(excess) /
          static_cast<double>(std::max<int64_t>(1, lasting - model.room));
    }
  }

  const Graph& graph_;
  std::vector<LayerLoad> layers_;
  const Options& options_;
  const Target& target_;
  LowerOptions how_;
  ThreadPool& pool_;
  int64_t capacity_;
  double streaming_cycles_per_byte_;
  // For each stage.
  std::vector<StageModel> models_;
  std::vector<bool> recomputes_;
  std::vector<std::optional<int64_t>> rooms_;
  std::vector<int64_t>
      held_;  // The most lasting bytes that needed no streaming.
};

absl::StatusOr<Package> CompileWhole(const Graph& graph, const Options& options,
                                     const LowerOptions& how,
                                     ThreadPool& pool) {
  auto positions = [](size_t count) {
    const Dims all = Range(0, static_cast<int64_t>(count));
    return std::vector(all.begin(), all.end());
  };
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<ChipProgram> chip,
                        LowerGraph(graph, options, how, pool));
  return Package{{{std::move(chip), positions(graph.inputs().size()),
                   positions(graph.outputs().size())}}};
}

}  // namespace

absl::StatusOr<Package> CompileStages(const Graph& graph,
                                      const Options& options, LowerOptions how,
                                      ThreadPool& pool, bool is_segment) {
  // A run waits for the last one's state, or for the host between segments.
  how.overlaps_runs =
      graph.state_count() == 0 && !is_segment && !HasCaches(graph);
  const Target& target = options.target;
  std::vector<std::string> cuts = options.stages;
  int64_t count = options.chips.value_or(std::ssize(cuts) + 1);
  if (count == 1) return CompileWhole(graph, options, how, pool);
  const std::vector<LayerLoad> layers =
      LoadsOf(graph, [&](const Graph& owner, const Op& op) {
        return RoughCycles(target, owner, op);
      });
  if (is_segment) {
    std::erase_if(cuts, [&](const std::string& node) {
      return std::ranges::count(layers, node, &LayerLoad::name) == 0;
    });
    count = options.stages.empty() ? std::min(count, std::ssize(layers))
                                   : std::ssize(cuts) + 1;
    if (count <= 1) return CompileWhole(graph, options, how, pool);
  }
  if (std::ssize(layers) < count) {
    return Invalid(count,
                   " stages need as many layers with work of their own, but "
                   "the model has ",
                   layers.size());
  }
  Cutter cutter(graph, layers, count, options, how, pool);
  if (options.stages.empty()) return cutter.CompileBalanced();
  ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> firsts,
                        NamedCuts(layers, cuts));
  return cutter.Compile(firsts);
}

absl::Status CheckCuts(const Options& options, const Profile& profile) {
  for (const std::string& node : options.stages) {
    if (profile.tiles() == 0 ||
        std::ranges::count(profile.stages(), node,
                           &Profile::Stage::first_layer) > 0)
      continue;
    std::vector<std::string> names;
    for (const Profile::Layer& layer : profile.layers())
      names.push_back(layer.name());
    return NoSuchLayer(node, names);
  }
  return absl::OkStatus();
}

}  // namespace tilewright
