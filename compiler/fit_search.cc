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
        code_(GuessCode(problem.graph, target_)) {}

  absl::StatusOr<Attempt> Run() && {
    const int64_t tiles = target_.tiles();
    const TransferSpace given = SpaceOf(target_, options_.io_tiles.value_or(0));
    if (!problem_.may_stream &&
        LastingBytes(problem_.graph) +
                MostOfOneOp(problem_.graph, problem_.graph.state_count()) >
            tiles * tile_)
      return Try(problem_, {tiles, given, /*relieves=*/false},
                 RoomOf(FirstRung(given)));
    ABSL_RETURN_IF_ERROR(options_.io_tiles || options_.takes_first_fit
                             ? Walk(tiles, given)
                             : WalkAndOverlap(tiles));
    // Some counts of tiles divide the work so much better that they win.
    for (int64_t fewer = FewerTiles(tiles);
         fewer * 8 >= tiles * 5 && fewer > given.io_tiles && HasSpareEffort();
         fewer = FewerTiles(fewer)) {
      ABSL_RETURN_IF_ERROR(Tolerantly(
          options_.io_tiles ? Walk(fewer, given) : WalkAndOverlap(fewer)));
    }
    return std::move(best_);
  }

 private:
  // The next of 1, 2, 3, 4, 6, 8, 12 and so on below `tiles`.
  static int64_t FewerTiles(int64_t tiles) {
    const auto power =
        static_cast<int64_t>(std::bit_floor<uint64_t>(tiles - 1));
    return power + power / 2 < tiles ? power + power / 2 : power;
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
           effort_ + 2 * last_effort_ <=
               (IsTight() ? Env("TIGHT", 2e5) : Env("LOOSE", 2e4));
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
    if (!Fits() || !IsTight() || approach_ != Approach{tiles})
      return absl::OkStatus();
    Measure(*best_.chip, best_.profile, workload);
    const TransferSpace space = ChooseSpace(
        used, workload, HasSpareEffort() ? kLeastGain : kWorthASecondWalk,
        [&](TransferSpace one) {
          return one.io_tiles > 0 || one.bytes < best_.chip->room / 2;
        });
    if (space == TransferSpace()) return absl::OkStatus();
    return Tolerantly(
        WalkFrom({tiles, space},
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
      Ladder ladder;
      ABSL_RETURN_IF_ERROR(
          Offer({tiles, space, /*relieves=*/false}, first, ladder));
      if (Fits() && !HasSpareEffort() && best_.loading_cycles == 0)
        return absl::OkStatus();
    }
    return WalkFrom({tiles, space}, first);
  }

  absl::Status WalkFrom(Approach approach, int first) {
    Ladder ladder;
    for (std::optional<int> rung = first; rung; rung = Next(ladder))
      ABSL_RETURN_IF_ERROR(Offer(approach, *rung, ladder));
    return absl::OkStatus();
  }

  std::optional<int> Next(const Ladder& ladder) const {
    constexpr size_t kUsualTries = 6;
    if (options_.takes_first_fit && Fits()) return std::nullopt;
    const bool is_thorough = HasSpareEffort();
    if (ladder.size() >= kUsualTries && !is_thorough) return std::nullopt;
    const auto best = std::ranges::min_element(ladder, {}, [](const auto& one) {
      return std::pair(!one.second.fits, one.second.period);
    });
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
    const int in_a_row = static_cast<int>(Env("ROW", 3));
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
        const bool is_worse = one.period > to_beat * Env("WORSE", 1.1) ||
                              (direction > 0 && !one.fits);
        worse = is_worse ? worse + 1 : 0;
      }
    }
    return nearest;
  }

  absl::Status Offer(Approach approach, int rung, Ladder& ladder) {
    ABSL_ASSIGN_OR_RETURN(Attempt next, Try(problem_, approach, RoomOf(rung)));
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
          approach.relieves, RoomOf(rung), next.profile.fits(),
          next.profile.cycles().total(),
          ladder[rung].period * target_.clock_hz(), next.peak, next.code,
          next.tensor_bytes / approach.tiles, ladder[rung].added_share,
          next.chip->program.steps.size());
    // About what the attempt took, in a unit that is the same on every host.
    last_effort_ = static_cast<double>(next.chip->program.steps.size()) *
                   static_cast<double>(approach.tiles + 16);
    effort_ += last_effort_;
    // No room helps where the tensors missed their limit by far, or the code
    // alone is too much.
    const Profile::Memory& memory = next.profile.memory();
    is_hopeless_ =
        !Fits() && !next.profile.fits() && approach.relieves &&
        (next.tensor_bytes > target_.tiles() * tile_ ||
         memory.remote_bytes() > memory.remote_capacity_bytes() ||
         target_.resident_code_bytes() + (problem_.may_stream ? 0 : next.code) >
             tile_);
    auto rank = [](const Attempt& one) {
      return std::pair(
          !one.profile.fits(),
          one.profile.fits()
              ? -one.profile.runs_per_second()
              : static_cast<double>(one.profile.memory().peak_tile_bytes()));
    };
    if (best_.chip == nullptr || rank(next) < rank(best_)) {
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
  Attempt best_;
  Approach approach_;
  double effort_ = 0;
  double last_effort_ = 0;
  bool is_hopeless_ = false;
};

}  // namespace

absl::StatusOr<Attempt> SearchForFit(const FitProblem& problem,
                                     const SearchOptions& options) {
  return Search(problem, options).Run();
}

}  // namespace tilewright
