#include "compiler/fit_search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/transfer_space.h"
#include "ir/footprint.h"
#include "lowering/memory/budget.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// The ladder of rooms. Each rung is 4.4% above the last.
constexpr double kRungsPerDoubling = 16;
constexpr int64_t kLeastRoom = 256;
int64_t RoomOf(int rung) {
  return std::llround(std::exp2(rung / kRungsPerDoubling));
}
int RungBelow(int64_t room) {
  return static_cast<int>(
      std::log2(static_cast<double>(std::max(room, kLeastRoom)) + 0.5) *
      kRungsPerDoubling);
}

double Env(const char* name, double value) {
  return std::getenv(name) ? std::atof(std::getenv(name)) : value;
}

// The tensors that must be on the tiles at once if nothing is streamed.
int64_t MostOfOneOp(const Graph& graph, int64_t carried) {
  const Footprint footprint(graph, carried);
  int64_t most = 0;
  for (const Op& op : graph.ops()) {
    int64_t read = 0;
    int64_t written = 0;
    for (const ValueId root : footprint.ReadsOf(op))
      read += Footprint::Works(op) ? footprint.bytes(root) : 0;
    for (const ValueId root : op.results) written += footprint.bytes(root);
    most = std::max(most, op.Is<op::Map>() || op.Is<op::Loop>()
                              ? std::max(read, written)
                              : read + written);
    for (const GraphRef& body : BodiesOf(op.attrs))
      most = std::max(most, MostOfOneOp(*body, CarriedBy(op)));
  }
  return most;
}

// A product takes several times another op's time to lower.
int64_t WorkOf(const Graph& graph) {
  int64_t work = 1;
  for (const Op& op : graph.ops()) {
    if (Footprint::Works(op)) work += IsProduct(op) ? 4 : 1;
    for (const GraphRef& body : BodiesOf(op.attrs)) work += WorkOf(*body);
  }
  return work;
}

// What is kept of an attempt.
struct Outcome {
  bool fits = false;
  double period = 0;
  int64_t peak = 0;
  int64_t code = 0;
  double added_share = 0;
  double loading_share = 0;
};
using Ladder = std::map<int, Outcome>;

class Search {
 public:
  Search(const FitProblem& problem, const SearchOptions& options)
      : problem_(problem),
        options_(options),
        target_(problem.target),
        tile_(target_.tile_bytes()),
        needed_(UnrelievedBytes(problem.graph)),
        code_(GuessCode(problem.graph, target_)),
        size_(WorkOf(problem.graph) * (target_.tiles() + 64)) {}

  absl::StatusOr<Attempt> Run() && {
    const int64_t tiles = target_.tiles();
    const TransferSpace given = SpaceOf(target_, options_.io_tiles.value_or(0));
    if (!problem_.may_stream &&
        LastingBytes(problem_.graph) +
                MostOfOneOp(problem_.graph, problem_.graph.state_count()) >
            tiles * tile_)
      return Try(problem_, {tiles, given, Relief::kNone},
                 RoomOf(FirstRung(given)));
    ABSL_RETURN_IF_ERROR(options_.io_tiles || options_.takes_first_fit
                             ? Walk(tiles, given)
                             : WalkAndOverlap(tiles));
    ABSL_RETURN_IF_ERROR(Explore());
    return std::move(best_);
  }

 private:
  // Spends the effort that is left on more rungs, and on fewer tiles, which may
  // divide the work better. The ladders with the best programs go first.
  absl::Status Explore() {
    if (!HasSpareEffort()) return absl::OkStatus();
    int start = RungBelow(best_.chip->room);
    const Approach found = approach_;
    auto open = [&](Approach approach) {
      const bool is_new = approach.tiles > approach.space.io_tiles &&
                          !ladders_.contains(approach);
      return is_new && HasSpareEffort() ? Tolerantly(Offer(approach, start))
                                        : absl::OkStatus();
    };
    // Those that the best program shows to matter.
    std::vector<Relief> reliefs = {found.relief};
    if (IsTight()) reliefs = {Relief::kLeast, Relief::kMore, Relief::kMost};
    for (const Relief relief : reliefs) {
      ABSL_RETURN_IF_ERROR(open({found.tiles, found.space, relief}));
      if (!options_.io_tiles)
        ABSL_RETURN_IF_ERROR(open({found.tiles, {}, relief}));
    }
    const int64_t all = target_.tiles();
    const auto step =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(all, 64)));
    ABSL_RETURN_IF_ERROR(
        Climb(attempts_ + (MostAttempts() - attempts_) * Env("FIRST", 0.4)));
    const Approach kind = approach_;
    start = RungBelow(best_.chip->room);
    for (int64_t tiles = (all - 1) / step * step;
         tiles >= Env("FEWEST", 0.7) * all; tiles -= step)
      ABSL_RETURN_IF_ERROR(open({tiles, kind.space, kind.relief}));
    return Climb(MostAttempts());
  }

  absl::Status Climb(int64_t attempts) {
    while (HasSpareEffort() && attempts_ < attempts) {
      std::optional<std::tuple<double, Approach, int>> first;
      for (const auto& [approach, ladder] : ladders_) {
        const auto& [rung, best] = *BestOf(ladder);
        std::optional<int> next = Next(approach, ladder, /*is_thorough=*/true);
        if (!next) continue;
        const double promise =
            (best.fits || !Fits() ? best.period
                                  : 1.25 / best_.profile.runs_per_second()) *
            (1 + Env("AGE", 0.03) * static_cast<double>(ladder.size()));
        if (const std::tuple one(promise, approach, *next);
            !first || one < *first)
          first = one;
      }
      if (!first) break;
      if (const absl::Status status =
              Offer(std::get<1>(*first), std::get<2>(*first));
          !status.ok())
        return Tolerantly(status);
    }
    return absl::OkStatus();
  }

  static Ladder::const_iterator BestOf(const Ladder& ladder) {
    return std::ranges::min_element(ladder, {}, [](const auto& one) {
      return std::pair(!one.second.fits, one.second.period);
    });
  }

  // A pinned plan may need the tiles that an approach does without, which is an
  // error that the compiler's own choice must not cause.
  static absl::Status Tolerantly(const absl::Status& status) {
    return absl::IsInvalidArgument(status) ? absl::OkStatus() : status;
  }

  bool Fits() const { return best_.chip != nullptr && best_.profile.fits(); }
  bool IsTight() const {
    return !Fits() || best_.added_cycles * 64 >
                          static_cast<double>(best_.profile.cycles().total());
  }
  bool HasSpareEffort() const {
    return !(options_.takes_first_fit && Fits()) && !is_hopeless_ &&
           attempts_ < MostAttempts();
  }
  int64_t MostAttempts() const {
    return std::min(
        Env("CAP", 100),
        (IsTight() ? Env("TIGHT", 2e5) : Env("LOOSE", 2e4)) / size_);
  }

  int64_t TileBeside(TransferSpace space) const {
    return Without(target_, space).tile_bytes();
  }

  int FirstRung(TransferSpace space) const {
    return RungBelow(problem_.how.room.value_or(
        GuessRoom(problem_.graph, Without(target_, space))));
  }

  // Rough costs choose a transfer space among those that leave the tensors
  // room. Where memory is short anyway, a program with no space shows what one
  // could hide.
  absl::Status WalkAndOverlap(int64_t tiles) {
    // A smaller gain may be none, by such rough costs. A second walk asks for
    // more, as it doubles the time to compile.
    constexpr double kLeastGain = 0.02;
    constexpr double kWorthASecondWalk = 0.08;
    Target used = target_;
    used.set_tiles(tiles);
    Workload workload =
        WorkloadOf(problem_.graph, used, problem_.how.overlaps_runs);
    const TransferSpace roomy =
        ChooseSpace(used, workload, kLeastGain, [&](TransferSpace space) {
          return needed_ <=
                 TensorLimit(TileBeside(space) - code_, tiles - space.io_tiles);
        });
    if (roomy != TransferSpace()) {
      ABSL_RETURN_IF_ERROR(Tolerantly(Walk(tiles, roomy)));
      return IsTight() ? Walk(tiles, {}) : absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(Walk(tiles, {}));
    if (!Fits() || !IsTight() || approach_.space != TransferSpace())
      return absl::OkStatus();
    Measure(*best_.chip, best_.profile, workload);
    const TransferSpace space = ChooseSpace(
        used, workload, HasSpareEffort() ? kLeastGain : kWorthASecondWalk,
        [&](TransferSpace one) {
          return one.io_tiles > 0 || one.bytes < best_.chip->room / 2;
        });
    if (space == TransferSpace()) return absl::OkStatus();
    return Tolerantly(
        WalkFrom({tiles, space, std::max(approach_.relief, Relief::kLeast)},
                 RungBelow(best_.chip->room - (tile_ - TileBeside(space)))));
  }

  absl::Status Walk(int64_t tiles, TransferSpace space) {
    const int first = FirstRung(space);
    const int64_t computing = tiles - space.io_tiles;
    // Where the tensors alone nearly fill the chip, they may still fit as they
    // are.
    const int64_t tile = TileBeside(space);
    if (needed_ > TensorLimit(RoomOf(first), computing) &&
        needed_ / computing <
            tile - target_.resident_code_bytes() - tile / 16) {
      ABSL_RETURN_IF_ERROR(Offer({tiles, space, Relief::kNone}, first));
      if (Fits() && best_.loading_cycles == 0 &&
          (!HasSpareEffort() || !IsTight()))
        return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(WalkFrom({tiles, space}, first));
    // Lean plans may cost more than streaming would.
    if (!Fits() || options_.takes_first_fit ||
        approach_ != Approach{tiles, space} ||
        best_.serial_cycles * 6 <
            static_cast<double>(best_.profile.cycles().total()))
      return absl::OkStatus();
    return WalkFrom({tiles, space, Relief::kMore}, RungBelow(best_.chip->room));
  }

  absl::Status WalkFrom(Approach approach, int first) {
    for (std::optional<int> rung = first; rung;
         rung = Next(approach, ladders_.at(approach), /*is_thorough=*/false))
      ABSL_RETURN_IF_ERROR(Offer(approach, *rung));
    return absl::OkStatus();
  }

  std::optional<int> Next(Approach approach, const Ladder& ladder,
                          bool is_thorough) const {
    constexpr size_t kUsualTries = 6;
    if (options_.takes_first_fit && Fits()) return std::nullopt;
    if (ladder.size() >= kUsualTries && !is_thorough) return std::nullopt;
    const auto best = BestOf(ladder);
    if (!best->second.fits && approach.relief == Relief::kNone &&
        ladder.size() > 4)
      return std::nullopt;
    if (!best->second.fits) return Leaner(ladder, is_thorough);
    if (const std::optional<int> rung = Promising(ladder, best->first))
      return rung;
    return is_thorough ? Neighbour(ladder, best->first) : std::nullopt;
  }

  // The rung at which an attempt's peak would just fit, were it to follow the
  // room.
  int RungToFit(int rung, int64_t peak) const {
    return RungBelow(
        std::max(RoomOf(rung) + tile_ - peak - tile_ / 128, RoomOf(rung) / 3));
  }

  // After misfits, the next rung down, while less room still makes less peak.
  std::optional<int> Leaner(const Ladder& ladder, bool is_thorough) const {
    const auto& [rung, lowest] = *ladder.begin();
    auto excess = [&](const Outcome& one) {
      return one.peak - (problem_.may_stream ? one.code * 3 / 4 : 0) - tile_;
    };
    if (is_hopeless_ || RoomOf(rung) <= kLeastRoom) return std::nullopt;
    const bool is_close = excess(lowest) < tile_ / 8;
    if (const auto next = std::next(ladder.begin());
        next != ladder.end() && !is_close &&
        excess(next->second) - excess(lowest) < excess(lowest) / 4 &&
        !(is_thorough && problem_.may_stream))
      return std::nullopt;
    if (ladder.size() > 12) return std::nullopt;
    const int more =
        is_thorough && is_close ? 0 : static_cast<int>(ladder.size()) - 1;
    return std::min(rung - 1, RungToFit(rung, tile_ + std::max<int64_t>(
                                                          0, excess(lowest)))) -
           more;
  }

  // Where there is much to gain: from spare memory, or from code that fits
  // whole.
  std::optional<int> Promising(const Ladder& ladder, int rung) const {
    constexpr double kMuch = 1.0 / 16;
    const Outcome& best = ladder.at(rung);
    const auto above = ladder.upper_bound(rung);
    if (best.added_share - best.loading_share > kMuch) {
      const bool may_cut = best.loading_share > 0;
      int higher =
          RungToFit(rung, best.peak - (may_cut ? best.code * 3 / 4 : 0));
      if (above != ladder.end() && higher >= above->first)
        higher = (rung + above->first) / 2;
      if (higher > rung) return higher;
    }
    if (best.loading_share <= kMuch / 4) return std::nullopt;
    // Then the lowest rung so far shows how far there is to go.
    const auto& [low, lowest] = *ladder.begin();
    const int whole = std::min(low - 1, RungToFit(low, lowest.peak));
    const bool helps = lowest.peak > tile_ &&
                       lowest.period < best.period * (1 + best.loading_share) &&
                       lowest.code < tile_ / 2;
    return helps ? std::optional(whole) : std::nullopt;
  }

  // The programs of near rungs differ by more than their room explains. This
  // goes outwards from the best until several in a row are clearly worse.
  std::optional<int> Neighbour(const Ladder& ladder, int rung) const {
    const int in_a_row =
        static_cast<int>(IsTight() ? Env("ROW", 3) : Env("ROWL", 1));
    const Outcome& best = ladder.at(rung);
    const double to_beat = 1 / best_.profile.runs_per_second();
    const int64_t data = best.peak - best.code - target_.resident_code_bytes();
    // More room than this changes nothing.
    const int top = RungBelow(std::min(tile_ - target_.resident_code_bytes(),
                                       data + data / 4)) +
                    1;
    std::optional<int> nearest;
    for (const int direction : {1, -1}) {
      int worse = 0;
      for (int at = direction > 0 ? rung + 1 : std::min(rung - 1, top);
           worse < in_a_row && at <= top && RoomOf(at) >= kLeastRoom;
           at += direction) {
        const auto known = ladder.find(at);
        if (known == ladder.end()) {
          if (!nearest || std::abs(at - rung) < std::abs(*nearest - rung))
            nearest = at;
          break;
        }
        const Outcome& one = known->second;
        const bool is_worse =
            one.period > to_beat * (IsTight() ? Env("WORSE", 1.1)
                                              : Env("WORSEL", 1.05)) ||
            (direction > 0 && !one.fits);
        worse = is_worse ? worse + 1 : 0;
      }
    }
    return nearest;
  }

  absl::Status Offer(Approach approach, int rung) {
    ABSL_ASSIGN_OR_RETURN(Attempt next, Try(problem_, approach, RoomOf(rung)));
    Ladder& ladder = ladders_[approach];
    const auto total = static_cast<double>(
        std::max<int64_t>(1, next.profile.cycles().total()));
    ladder[rung] = {next.profile.fits(),
                    1 / next.profile.runs_per_second(),
                    next.peak,
                    next.code,
                    next.added_cycles / total,
                    next.loading_cycles / total};
    if (Env("LOG", 0) > 0)
      fprintf(
          stderr,
          "tiles %ld space %ld/%ld rel %d room %ld: fits %d cycles %ld period "
          "%.0f peak %ld code %ld tensors %ld added %.2f steps %zu\n",
          approach.tiles, approach.space.io_tiles, approach.space.bytes,
          (int)approach.relief, RoomOf(rung), next.profile.fits(),
          next.profile.cycles().total(),
          ladder[rung].period * target_.clock_hz(), next.peak, next.code,
          next.tensor_bytes / approach.tiles, ladder[rung].added_share,
          next.chip->program.steps.size());
    ++attempts_;
    // No room helps where the tensors missed their limit by far, or the code
    // alone is too much.
    const Profile::Memory& memory = next.profile.memory();
    is_hopeless_ =
        !Fits() && !next.profile.fits() && approach.relief == Relief::kLeast &&
        (next.tensor_bytes > target_.tiles() * tile_ ||
         memory.remote_bytes() > memory.remote_capacity_bytes() ||
         target_.resident_code_bytes() + (problem_.may_stream ? 0 : next.code) >
             tile_);
    auto rank = [&](const Attempt& one, Approach how) {
      const bool fits = one.profile.fits();
      // Tiles stand idle only for a clear gain.
      const double handicap = how.tiles < target_.tiles() ? 1.015 : 1;
      return std::pair(
          !fits,
          handicap * (fits ? 1 / one.profile.runs_per_second()
                           : static_cast<double>(
                                 one.profile.memory().peak_tile_bytes())));
    };
    if (best_.chip == nullptr ||
        rank(next, approach) < rank(best_, approach_)) {
      best_ = std::move(next);
      approach_ = approach;
    }
    return absl::OkStatus();
  }

  const FitProblem& problem_;
  const SearchOptions& options_;
  const Target& target_;
  const int64_t tile_;
  const int64_t needed_;
  const int64_t code_;  // A guess.
  const int64_t size_;  // In proportion to an attempt's host time.
  std::map<Approach, Ladder> ladders_;
  Attempt best_;
  Approach approach_;
  int64_t attempts_ = 0;
  bool is_hopeless_ = false;
};

}  // namespace

absl::StatusOr<Attempt> SearchForFit(const FitProblem& problem,
                                     const SearchOptions& options) {
  return Search(problem, options).Run();
}

}  // namespace tilewright
