#include "compiler/fit_search.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/ladder.h"
#include "compiler/transfer_space.h"
#include "ir/footprint.h"
#include "lowering/memory/budget.h"
#include "support/arithmetic.h"
#include "transforms/memory/stream.h"

namespace tilewright {
namespace {

// For one approach.
constexpr int64_t kUsualAttempts = 6;
constexpr int64_t kAttemptsForAnyFit = 3;
// An attempt at so much work takes seconds. Past the total, any fit will do.
constexpr int64_t kWorkOfHugeGraph = 10'000'000;
constexpr int64_t kMostWork = 50'000'000;
// A thorough search makes this many attempts at most, and fewer the more work
// each is. The totals of work, where memory is short and where it isn't, come
// to a few tenths of a second.
constexpr int64_t kMostAttempts = 128;
constexpr int64_t kWorkIfTight = 400'000;
constexpr int64_t kWorkIfLoose = 100'000;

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
    if (op.Is<op::Concat>()) work += std::ssize(op.operands) / 4;
    for (const GraphRef& body : BodiesOf(op.attrs)) work += WorkOf(*body);
  }
  return work;
}

// What the tensors take on the tiles before any relief.
int64_t NeededBytes(const FitProblem& problem) {
  int64_t bytes = UnrelievedBytes(problem.graph);
  if (!problem.StreamsWeights()) return bytes;
  for (const Streamable& weight : FindWeights(problem.graph))
    bytes -= weight.bytes;
  return bytes;
}

double PeriodOf(const Attempt& attempt) {
  return 1 / attempt.profile.runs_per_second();
}

// A pinned plan may need the tiles that an approach does without, which is an
// error that the compiler's own choice must not cause.
absl::Status Tolerantly(const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? absl::OkStatus() : status;
}

class Search {
 public:
  Search(const FitProblem& problem, std::optional<int64_t> io_tiles,
         bool is_thorough)
      : problem_(problem),
        graph_(problem.graph),
        target_(problem.target),
        io_tiles_(io_tiles),
        is_thorough_(is_thorough && !problem.takes_first_fit),
        tiles_(target_.tiles()),
        needed_(NeededBytes(problem)),
        code_(GuessCode(graph_, target_)),
        work_(WorkOf(graph_) * (tiles_ + 64)) {}

  absl::StatusOr<Attempt> Run() && {
    const TransferSpace given = SpaceOf(target_, io_tiles_.value_or(0));
    if (!problem_.may_stream &&
        LastingBytes(graph_) + MostOfOneOp(graph_, graph_.state_count()) >
            tiles_ * target_.tile_bytes())
      return Hopeless(given);
    // Relief only adds code, so if there is too much without, that settles it.
    if (!problem_.may_stream && work_ > kWorkOfHugeGraph &&
        code_ > target_.tile_bytes() / 2) {
      ABSL_ASSIGN_OR_RETURN(Attempt plain, Hopeless(given));
      if (target_.resident_code_bytes() + plain.code +
              LastingBytes(graph_) / tiles_ >
          target_.tile_bytes())
        return plain;
    }
    ABSL_RETURN_IF_ERROR(io_tiles_ || problem_.takes_first_fit
                             ? Start(given)
                             : StartAndOverlap());
    if (HasSpareEffort()) ABSL_RETURN_IF_ERROR(Explore());
    return std::move(best_);
  }

 private:
  // The program only shows what the graph would take, so its plans need not be
  // lean.
  absl::StatusOr<Attempt> Hopeless(TransferSpace space) const {
    return Try(problem_, {tiles_, space, Relief::kNone},
               std::max(2 * needed_ / tiles_, target_.tile_bytes()));
  }

  bool Fits() const { return best_.chip != nullptr && best_.profile.fits(); }
  bool Costs(double cycles, double share) const {
    return cycles > share * static_cast<double>(best_.profile.cycles().total());
  }
  bool IsTight() const {
    return !Fits() || Costs(best_.added_cycles, 1.0 / 64);
  }
  int64_t MostAttempts() const {
    return !is_thorough_
               ? 0
               : std::min(kMostAttempts,
                          (IsTight() ? kWorkIfTight : kWorkIfLoose) / work_);
  }
  bool HasSpareEffort() const {
    return !is_hopeless_ && attempts_ < MostAttempts();
  }
  int64_t TileBeside(TransferSpace space) const {
    return Without(target_, space).tile_bytes();
  }

  // Rough costs choose a transfer space among those that leave the tensors
  // room. Where memory is short anyway, a program with no space shows what one
  // could hide.
  absl::Status StartAndOverlap() {
    // A smaller gain may be none, by such rough costs. A second walk asks for
    // more, as it doubles the time to compile.
    constexpr double kLeastGain = 0.02;
    constexpr double kWorthASecondWalk = 0.08;
    const Workload plain =
        WorkloadOf(graph_, target_, problem_.how.overlaps_runs);
    const TransferSpace roomy =
        ChooseSpace(target_, plain, kLeastGain, [&](TransferSpace space) {
          return needed_ <=
                 TensorLimit({tiles_, space}, TileBeside(space) - code_, code_);
        });
    if (roomy != TransferSpace()) {
      ABSL_RETURN_IF_ERROR(Tolerantly(Start(roomy)));
      return IsTight() ? Start({}) : absl::OkStatus();
    }
    streaming_ = {plain};
    ABSL_RETURN_IF_ERROR(Start({}));
    const Streaming found = *std::exchange(streaming_, std::nullopt);
    if (!Fits() || !IsTight() || found.room == 0) return absl::OkStatus();
    const TransferSpace space =
        ChooseSpace(target_, found.measured,
                    HasSpareEffort() ? kLeastGain : kWorthASecondWalk,
                    [&](TransferSpace one) {
                      return one.io_tiles > 0 || one.bytes < found.room / 2;
                    });
    if (space == TransferSpace()) return absl::OkStatus();
    return Tolerantly(
        Walk({tiles_, space, std::max(found.relief, Relief::kLeast)},
             RungBelow(found.room - target_.tile_bytes() + TileBeside(space))));
  }

  absl::Status Start(TransferSpace space) {
    const int first = RungBelow(
        problem_.how.room.value_or(GuessRoom(graph_, Without(target_, space))));
    const Approach usual{tiles_, space};
    // Where the tensors alone nearly fill the chip, they may still fit as they
    // are.
    const int64_t tile = TileBeside(space);
    if (needed_ > TensorLimit(usual, RoomOf(first), code_) &&
        needed_ / (tiles_ - space.io_tiles) <
            tile - target_.resident_code_bytes() - tile / 16 &&
        (!problem_.takes_first_fit || !problem_.may_stream)) {
      ABSL_RETURN_IF_ERROR(Offer({tiles_, space, Relief::kNone}, first));
      if (Fits() && best_.loading_cycles == 0 &&
          !Costs(best_.added_cycles, 1.0 / 8))
        return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(Walk(usual, first));
    // Lean plans may cost more than streaming would.
    if (!Fits() || approach_ != usual || !Costs(best_.serial_cycles, 1.0 / 6))
      return absl::OkStatus();
    return Walk({tiles_, space, Relief::kMore}, RungBelow(best_.chip->room));
  }

  bool IsDone() const {
    return Fits() &&
           (problem_.takes_first_fit || attempts_ * work_ > kMostWork);
  }

  absl::Status Walk(Approach approach, int first) {
    for (std::optional<int> rung = first; rung && !IsDone();) {
      ABSL_RETURN_IF_ERROR(Offer(approach, *rung));
      const Ladder& ladder = ladders_.at(approach);
      // With remote memory, some room is bound to fit.
      const int64_t most = !Fits() && problem_.may_stream ? 2 * kUsualAttempts
                           : problem_.takes_first_fit     ? kAttemptsForAnyFit
                                                          : kUsualAttempts;
      rung = is_hopeless_ || ladder.size() >= most ? std::nullopt
                                                   : ladder.Promising();
    }
    return absl::OkStatus();
  }

  // Spends the effort that is left on other approaches and more rungs, and then
  // on fewer tiles, which may divide the work better.
  absl::Status Explore() {
    const Approach found = approach_;
    std::vector<Relief> reliefs = {found.relief};
    if (IsTight()) reliefs = {Relief::kLeast, Relief::kMore, Relief::kMost};
    const int rung = RungBelow(best_.chip->room);
    for (const Relief relief : reliefs) {
      ABSL_RETURN_IF_ERROR(Open({tiles_, found.space, relief}, rung));
      if (!io_tiles_) ABSL_RETURN_IF_ERROR(Open({tiles_, {}, relief}, rung));
    }
    constexpr int64_t kWord = 4;
    for (int64_t by = 2; IsTight() && by <= 4 &&
                         target_.exchange_bytes_per_cycle() / by >= kWord;
         by *= 2)
      ABSL_RETURN_IF_ERROR(Open({tiles_, found.space, found.relief, by}, rung));
    ABSL_RETURN_IF_ERROR(
        Climb(attempts_ + (MostAttempts() - attempts_) * 2 / 5));
    Approach fewer = approach_;
    const int best_rung = RungBelow(best_.chip->room);
    const auto step =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(tiles_, 64)));
    for (fewer.tiles = (tiles_ - 1) / step * step;
         fewer.tiles * 10 >= tiles_ * 7; fewer.tiles -= step) {
      ABSL_RETURN_IF_ERROR(Open(fewer, best_rung));
      if (fewer.tiles + 3 * step >= tiles_)
        ABSL_RETURN_IF_ERROR(Open({fewer.tiles, fewer.space}, best_rung));
    }
    return Climb(kMostAttempts);
  }

  absl::Status Open(Approach approach, int rung) {
    const bool is_new = approach.tiles > approach.space.io_tiles &&
                        !ladders_.contains(approach);
    return is_new && HasSpareEffort() ? Tolerantly(Offer(approach, rung))
                                      : absl::OkStatus();
  }

  // The ladders with the best programs go first, but less so the more they have
  // tried.
  absl::Status Climb(int64_t attempts) {
    while (HasSpareEffort() && attempts_ < attempts) {
      const double to_beat =
          Fits() ? PeriodOf(best_) * (IsTight() ? 1.1 : 1.05) : 1e300;
      std::optional<std::tuple<double, Approach, int>> first;
      for (const auto& [approach, ladder] : ladders_) {
        std::optional<int> next = ladder.Promising();
        if (!next) next = ladder.Neighbour(to_beat, IsTight() ? 3 : 1);
        if (!next) continue;
        const Outcome& best = ladder.best();
        const double period = best.fits || !Fits()
                                  ? best.period
                                  : std::max(1.15 * best.period, to_beat);
        const std::tuple one(
            period * (1 + 0.03 * static_cast<double>(ladder.size())), approach,
            *next);
        if (!first || one < *first) first = one;
      }
      if (!first) break;
      const absl::Status status =
          Offer(std::get<Approach>(*first), std::get<int>(*first));
      if (!status.ok()) return Tolerantly(status);
    }
    return absl::OkStatus();
  }

  absl::Status Offer(Approach approach, int rung) {
    const auto plain =
        ladders_.find({approach.tiles, approach.space, Relief::kNone,
                       approach.exchange_divisor});
    const Outcome* unrelieved =
        plain == ladders_.end() ? nullptr : plain->second.Find(rung);
    ABSL_ASSIGN_OR_RETURN(Attempt next, Try(problem_, approach, RoomOf(rung),
                                            unrelieved != nullptr));
    ++attempts_;
    Outcome outcome = next.chip == nullptr && unrelieved != nullptr
                          ? *unrelieved
                          : OutcomeOf(next);
    if (!problem_.may_stream && approach.relief != Relief::kNone &&
        next.tensor_bytes > TensorLimit(approach, RoomOf(rung), code_))
      outcome.stuck_at = next.tensor_bytes / approach.tiles;
    const Ladder::Tile tile{target_.tile_bytes(), target_.resident_code_bytes(),
                            problem_.may_stream};
    ladders_.try_emplace(approach, tile).first->second.Add(rung, outcome);
    if (next.chip == nullptr) return absl::OkStatus();
    is_hopeless_ = !Fits() && !outcome.fits &&
                   approach.relief == Relief::kLeast && IsHopeless(next);
    if (streaming_ && outcome.fits) NoteStreaming(next, approach);
    if (best_.chip == nullptr ||
        RankOf(next, approach) < RankOf(best_, approach_)) {
      best_ = std::move(next);
      approach_ = approach;
    }
    return absl::OkStatus();
  }

  static Outcome OutcomeOf(const Attempt& attempt) {
    const auto total = static_cast<double>(
        std::max<int64_t>(1, attempt.profile.cycles().total()));
    return {.fits = attempt.profile.fits(),
            .period = PeriodOf(attempt),
            .peak = attempt.peak,
            .code = attempt.code,
            .added_share = attempt.added_cycles / total,
            .loading_share = attempt.loading_cycles / total};
  }

  // No room helps where the tensors missed their limit by far, or the code
  // alone is too much.
  // With remote memory a smaller room slices more, so that gets a few chances.
  bool IsHopeless(const Attempt& attempt) const {
    const Profile::Memory& memory = attempt.profile.memory();
    return (attempt.tensor_bytes > tiles_ * target_.tile_bytes() &&
            (!problem_.may_stream || attempts_ >= kUsualAttempts)) ||
           memory.remote_bytes() > memory.remote_capacity_bytes() ||
           target_.resident_code_bytes() +
                   (problem_.may_stream ? 0 : attempt.code) >
               target_.tile_bytes();
  }

  // Less is better. Tiles stand idle only if using them costs about 3%.
  std::pair<bool, double> RankOf(const Attempt& attempt,
                                 Approach approach) const {
    const bool fits = attempt.profile.fits();
    const bool idles = approach.tiles < tiles_;
    if (fits) return {false, PeriodOf(attempt) * (idles ? 1.029 : 1)};
    return {true,
            static_cast<double>(attempt.profile.memory().peak_tile_bytes()) *
                (idles ? 2 : 1)};
  }

  // Overlap hides much of streaming, and nothing of loading code.
  void NoteStreaming(const Attempt& attempt, Approach approach) {
    const Profile::Cycles& cycles = attempt.profile.cycles();
    const double left =
        static_cast<double>(cycles.total()) -
        (static_cast<double>(cycles.remote()) - attempt.loading_cycles) / 2;
    if (streaming_->room > 0 && left >= streaming_->cycles) return;
    streaming_ = {streaming_->plain, streaming_->plain, attempt.chip->room,
                  approach.relief, left};
    Measure(*attempt.chip, attempt.profile, streaming_->measured);
  }

  // The attempt without a transfer space that promises most with one.
  struct Streaming {
    Workload plain;
    Workload measured;
    int64_t room = 0;
    Relief relief = Relief::kLeast;
    double cycles = 0;
  };

  const FitProblem& problem_;
  const Graph& graph_;
  const Target& target_;
  const std::optional<int64_t> io_tiles_;
  const bool is_thorough_;
  const int64_t tiles_;
  const int64_t needed_;
  const int64_t code_;  // A guess.
  const int64_t work_;  // In proportion to an attempt's host time.
  std::map<Approach, Ladder> ladders_;
  std::optional<Streaming> streaming_;
  Attempt best_;
  Approach approach_;
  int64_t attempts_ = 0;
  bool is_hopeless_ = false;
};

}  // namespace

absl::StatusOr<Attempt> SearchForFit(const FitProblem& problem,
                                     std::optional<int64_t> io_tiles,
                                     bool is_thorough) {
  return Search(problem, io_tiles, is_thorough).Run();
}

}  // namespace tilewright
