#include "report/advice.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "report/numbers.h"
#include "support/text.h"

namespace tilewright {
namespace {

using absl::StrCat;

constexpr size_t kListed = 3;
constexpr std::string_view kChecked = "checked";
constexpr std::string_view kBound = "bound";
constexpr std::string_view kEstimate = "estimate";

// By worth, which is a share of the time or a count of bytes.
using Ranking = std::multimap<double, Advice, std::greater<>>;

void Add(Ranking& ranking, double worth, std::string_view basis,
         std::string_view change, std::string_view gain,
         std::string_view reason) {
  if (worth <= 0) return;
  Advice& advice = ranking.emplace(worth, Advice())->second;
  advice.set_change(change);
  advice.set_gain(gain);
  advice.set_basis(basis);
  advice.set_reason(reason);
}

void AddTime(Ranking& ranking, double share, std::string_view basis,
             std::string_view change, std::string_view reason) {
  Add(ranking, share, basis, change,
      StrCat(basis == kBound ? "Up to " : "About ", Percent(share),
             " less time"),
      reason);
}

void RankForMemory(const Profile& profile, Ranking& ranking) {
  constexpr double kFirst = std::numeric_limits<double>::infinity();
  for (const std::string& remedy : profile.remedies()) {
    Add(ranking, kFirst, kChecked, "Use " + remedy, "Fits",
        "The model was compiled with this change.");
  }
  const Profile::Memory& memory = profile.memory();
  const int64_t excess = memory.peak_tile_bytes() - memory.tile_bytes();
  Add(ranking, static_cast<double>(excess), kBound, "Use larger tiles",
      StrCat(Grouped(memory.peak_tile_bytes()), " bytes are enough"),
      "That holds this program as it is. A new compile may need less.");
  auto halve = [&](int64_t bytes, std::string_view change,
                   std::string_view what) {
    Add(ranking, static_cast<double>(bytes) / 2, kEstimate, change,
        StrCat("Frees about ", FormatBytes(bytes / 2)),
        StrCat(what, " take ", FormatBytes(bytes),
               " of the worst tile. Half of that is ",
               bytes / 2 >= excess ? "more" : "less", " than the ",
               FormatBytes(excess), " that it lacks."));
  };
  halve(memory.constant_bytes() + memory.state_bytes(),
        "Spread the model over twice the chips", "Weights and state");
  halve(memory.activation_bytes() + memory.temporary_bytes(),
        "Halve the batch or the input", "Activations and temporaries");
}

// The share of the compute phases that the mean tile spends waiting.
double WaitingShare(const Profile& profile) {
  double phases = 0;
  double working = 0;
  for (const Profile::ChipDetail& chip : profile.details()) {
    for (int at = 0; at < chip.steps().runs_size(); ++at) {
      phases += static_cast<double>(chip.steps().runs(at)) *
                static_cast<double>(chip.steps().compute(at));
    }
    const auto& tiles = chip.tiles().compute();
    working += std::accumulate(tiles.begin(), tiles.end(), 0.0) / tiles.size();
  }
  return phases > 0 ? 1 - working / phases : 0;
}

void RankPhases(const Profile& profile, Ranking& ranking) {
  const Profile::Cycles& cycles = profile.cycles();
  auto share = [&](int64_t part) {
    return Share(part, cycles.compute() + cycles.exchange() + cycles.sync() +
                           cycles.host() + cycles.chip_link());
  };
  auto takes = [&](std::string_view what, int64_t part) {
    return StrCat(what, " takes ", Percent(share(part)), " of the cycles. ");
  };
  const int64_t streams = cycles.host() - cycles.remote();
  AddTime(ranking, share(streams), kBound,
          "Move fewer bytes to and from the host",
          takes("The host link", streams) +
              "Narrower or smaller inputs and outputs cut it.");
  if (profile.has_dram()) {
    AddTime(ranking, share(cycles.remote()) / 2, kBound,
            "Halve the weights' width, or double the rate of DRAM",
            takes("Waiting for DRAM", cycles.remote()) +
                "A larger batch also reads each weight less often.");
  } else {
    AddTime(ranking, share(cycles.remote()), kBound,
            "Keep the model on the tiles",
            takes("Remote memory", cycles.remote()) +
                "More chips or a narrower precision leave less to stream.");
  }
  AddTime(ranking, share(cycles.chip_link()), kBound, "Send less between chips",
          takes("Traffic on the links", cycles.chip_link()) +
              (profile.replicas() > 1
                   ? "Replicas that accumulate more send less often."
                   : "Stages that start at smaller tensors cut it."));
  AddTime(ranking, share(cycles.exchange()) / 2, kBound,
          "Double the exchange rate, or narrow the types",
          takes("Exchange", cycles.exchange()) +
              "Its fixed latency would stay as it is.");
  AddTime(ranking, profile.utilisation() / 2, kEstimate,
          "Double the matrix rate, or narrow the types",
          StrCat("At the peak rate for their types, the MACs alone take ",
                 Percent(profile.utilisation()), " of the cycles."));
  const double waiting = WaitingShare(profile);
  AddTime(ranking, share(cycles.compute()) * waiting, kBound,
          "Give idle tiles work, with a larger batch",
          StrCat("The mean tile waits for the slowest during ",
                 Percent(waiting), " of compute. The gain is per sample."));
}

void RankLayers(const Profile& profile, Ranking& ranking) {
  int64_t total = 0;
  std::map<std::string, int64_t> without_macs;
  const Profile::Layer* worst = nullptr;
  double most_lost = 0;
  for (const Profile::Layer& layer : profile.layers()) {
    total += layer.cycles();
    if (layer.bound() == "host" || layer.bound() == "chip_link") continue;
    if (layer.macs() == 0) without_macs[layer.op()] += layer.cycles();
    const double lost =
        static_cast<double>(layer.cycles()) * (1 - layer.utilisation());
    if (layer.macs() > 0 && lost > most_lost) worst = &layer, most_lost = lost;
  }
  if (worst != nullptr) {
    AddTime(ranking, most_lost / static_cast<double>(total), kBound,
            StrCat("Reshape or replan ", Quoted(worst->name())),
            StrCat("It takes ", Percent(worst->cycles(), total),
                   " of the cycles at ", Percent(worst->utilisation()),
                   " of the peak rate, and ", worst->bound(), " bounds it."));
  }
  for (const auto& [op, cycles] : without_macs) {
    AddTime(ranking, Share(cycles, total), kBound, StrCat("Spend less on ", op),
            StrCat("Its steps take ", Grouped(cycles),
                   " cycles, and leave the matrix unit idle."));
  }
}

void RankStages(const Profile& profile, Ranking& ranking) {
  const int64_t batches = profile.micro_batches();
  // Where no two stages ever work at once, neither change gains anything.
  const bool take_turns = batches > 1 && profile.has_busy() &&
                          profile.busy().tiles() * profile.stages_size() <= 1;
  if (profile.stages().empty() || take_turns) return;
  int64_t sum = 0;
  int64_t slowest = 0;
  int64_t once = 0;
  for (const Profile::Stage& stage : profile.stages()) {
    sum += stage.cycles();
    slowest = std::max(slowest, stage.cycles());
    once = std::max(once, stage.once_cycles());
  }
  const int64_t total = sum + (batches - 1) * slowest + once;
  AddTime(ranking, Share(sum - slowest, total), kBound,
          "Put more micro-batches through the pipeline",
          StrCat("A batch has ", batches, ". Filling and draining take ",
                 Grouped(sum - slowest), " cycles. The gain is per sample."));
  const int64_t mean = sum / profile.stages_size();
  AddTime(ranking, Share((batches - 1) * (slowest - mean), total), kBound,
          "Balance the stages",
          StrCat("The slowest takes ", Grouped(slowest),
                 " cycles for a micro-batch, and the mean is ", Grouped(mean),
                 "."));
}

}  // namespace

std::vector<Advice> Advise(const Profile& profile) {
  Ranking ranking;
  if (profile.fits()) {
    RankPhases(profile, ranking);
    RankLayers(profile, ranking);
    RankStages(profile, ranking);
  } else {
    RankForMemory(profile, ranking);
  }
  std::vector<Advice> best;
  for (auto& [worth, advice] : ranking) {
    if (best.size() < kListed) best.push_back(std::move(advice));
  }
  return best;
}

}  // namespace tilewright
