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

void AddTime(Ranking& ranking, double share, std::string_view change,
             std::string_view reason) {
  Add(ranking, share, kBound, change,
      StrCat("Up to ", Percent(share), " less time"), reason);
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
  const int64_t lacking =
      memory.remote_bytes() - memory.remote_capacity_bytes();
  Add(ranking, static_cast<double>(lacking), kBound,
      profile.has_dram() ? "Use more DRAM" : "Use more remote memory",
      StrCat(Grouped(memory.remote_bytes()), " bytes are enough"),
      "More chips or narrower weights also leave less on each.");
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
    AddTime(ranking, most_lost / static_cast<double>(total),
            StrCat("Reshape or replan ", Quoted(worst->name())),
            StrCat("It takes ", Percent(worst->cycles(), total),
                   " of the cycles at ", Percent(worst->utilisation()),
                   " of the peak rate, and ", worst->bound(), " bounds it."));
  }
  for (const auto& [op, cycles] : without_macs) {
    AddTime(ranking, Share(cycles, total), StrCat("Spend less on ", op),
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
  AddTime(ranking, Share(sum - slowest, total),
          "Put more micro-batches through the pipeline",
          StrCat("A batch has ", batches, ". Filling and draining take ",
                 Grouped(sum - slowest), " cycles. The gain is per sample."));
  const int64_t mean = sum / profile.stages_size();
  AddTime(ranking, Share((batches - 1) * (slowest - mean), total),
          "Balance the stages",
          StrCat("The slowest takes ", Grouped(slowest),
                 " cycles for a micro-batch, and the mean is ", Grouped(mean),
                 "."));
}

}  // namespace

std::vector<Advice> Advise(const Profile& profile) {
  Ranking ranking;
  if (profile.fits()) {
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
