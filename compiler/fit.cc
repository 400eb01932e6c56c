#include "compiler/fit.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "backend/program/program_text.h"
#include "compiler/op_cycles.h"
#include "compiler/transfer_space.h"
#include "ir/footprint.h"
#include "ir/pass_manager.h"
#include "ir/printer.h"
#include "lowering/memory/budget.h"
#include "support/files.h"
#include "support/text.h"
#include "transforms/memory/relieve.h"
#include "transforms/memory/schedule.h"

namespace tilewright {
namespace {

void AddAssumptions(const Graph& graph, std::vector<std::string>& assumptions) {
  for (const Op& op : graph.ops()) {
    auto assume = [&](std::string_view what) {
      assumptions.push_back(absl::StrCat(
          "the estimate counts ", what, " of ", op.origin.ToString(),
          ". A run on one chip counts what happens"));
    };
    if (op.Is<op::If>()) assume("both branches");
    if (const auto* loop = op.As<op::Loop>()) {
      const bool may_stop =
          !loop->body->producer(loop->body->outputs()[0].value)
               .Is<op::Constant>();
      if (!loop->trips)
        assume("one trip");
      else if (may_stop)
        assume(absl::StrCat("all ", *loop->trips, " trips"));
    }
    for (const GraphRef& body : BodiesOf(op.attrs))
      AddAssumptions(*body, assumptions);
  }
}

// One way to make the graph fit, and the program that it gave.
struct Attempt {
  std::unique_ptr<ChipProgram> compiled;
  Profile profile;
  int64_t reserve = 0;
  Relieved relief;  // Without its graph.

  // Of the tiles that compute. No reserve changes what the I/O tiles hold.
  int64_t excess() const {
    const auto& bytes = profile.details(0).tiles().bytes();
    return *std::max_element(bytes.begin(), bytes.end() - profile.io_tiles()) -
           profile.memory().tile_bytes();
  }
  // Less is better.
  std::tuple<bool, int64_t> rank() const {
    return {!profile.fits(),
            profile.fits() ? profile.cycles().total() : excess()};
  }
};

std::string Tensors(int64_t count) {
  return absl::StrCat(count, count == 1 ? " tensor" : " tensors");
}

// The last two are the first try's.
void Explain(Attempt& attempt, int64_t plain_reserve, int64_t plain_cycles) {
  std::vector<std::string>& decisions = attempt.compiled->decisions;
  const Relieved& relief = attempt.relief;
  const Profile::Cycles& cycles = attempt.profile.cycles();

  if (relief.recomputed_ops > 0) {
    decisions.push_back(
        absl::StrCat("Computed ", Tensors(relief.recomputed_ops),
                     " again instead of keeping them, at a cost of ",
                     attempt.compiled->profiler.RecomputedCycles(), " cycles"));
  }
  std::vector<std::string> remote;
  if (relief.streamed_tensors > 0) {
    remote.push_back(absl::StrCat(FormatBytes(relief.streamed_bytes),
                                  " of weights and state in ",
                                  Tensors(relief.streamed_tensors)));
  }
  if (relief.spilled_bytes > 0)
    remote.push_back(FormatBytes(relief.spilled_bytes) + " of activations");
  if (!remote.empty()) {
    decisions.push_back(absl::StrCat(
        "Streamed ", absl::StrJoin(remote, " and "),
        " from remote memory, at a cost of ", cycles.remote(), " cycles"));
  }
  int64_t serial = 0;
  int64_t extra = 0;
  for (const PlanRecord& plan : attempt.compiled->plans) {
    if (plan.serial_cycles <= 0) continue;
    ++serial;
    extra += plan.serial_cycles *
             attempt.compiled->program.steps[plan.first_step].assumed_runs;
  }
  if (serial > 0) {
    decisions.push_back(absl::StrCat(
        "Ran ", serial, serial == 1 ? " conv or matmul" : " convs or matmuls",
        " in several steps, for smaller temporaries, at an estimated cost of ",
        extra, " cycles"));
  }
  if (attempt.reserve > plain_reserve && decisions.empty()) {
    decisions.push_back(absl::StrCat(
        "Planned each layer for ", FormatBytes(attempt.reserve - plain_reserve),
        " less of temporaries on a tile, at a cost of ",
        cycles.total() - plain_cycles, " cycles"));
  }
}

// For the tensors on all tiles. It leaves each op room for a lean plan.
int64_t LimitOf(const Target& target, int64_t reserve) {
  return (target.tile_bytes() - reserve - target.tile_bytes() / 8) *
         target.tiles();
}

// The most that the tensors take with nothing recomputed or streamed.
int64_t UnrelievedBytes(const Graph& graph) {
  return LastingBytes(graph) + Footprint(graph, graph.state_count()).Peak();
}

// A tile's bytes go to a reserve for code and unevenness, to the tensors, and
// to temporaries. The reserve is a guess at first, which each program corrects.
class Fitter {
 public:
  Fitter(const Graph& graph, const Options& options, LowerOptions how,
         ThreadPool& pool)
      : graph_(graph),
        whole_(options.target),
        target_(Without(whole_, how.space)),
        how_(std::move(how)),
        pool_(pool),
        costs_{[&](const Graph& owner, const Op& op) {
          return RoughCycles(target_, owner, op);
        }},
        unrelieved_(UnrelievedBytes(graph)) {
    const MachineModel machine(target_);
    if (options.memory == MemoryMode::kAuto && target_.remote_bytes() > 0)
      costs_.remote_cycles_per_byte = machine.RemoteCycles(1);
    costs_.remote_bytes = target_.remote_bytes();
    constexpr int64_t kCopiesPerOp = 10;
    costs_.bytes_per_op =
        target_.tiles() * kCopiesPerOp * target_.copy_code_bytes();
    costs_.remote_latency = static_cast<double>(machine.RemoteLatency());
  }

  absl::StatusOr<Attempt> Fit() {
    const int64_t tile = target_.tile_bytes();
    const int64_t start = how_.reserve.value_or(GuessReserve(graph_, target_));
    // Where the tensors alone nearly fill the chip, they may still fit as they
    // are.
    const bool may_fit = unrelieved_ / target_.tiles() <
                         tile - target_.resident_code_bytes() - tile / 16;
    ABSL_ASSIGN_OR_RETURN(best_, Try(start, /*relieves=*/!may_fit));
    const int64_t first_cycles = best_.profile.cycles().total();
    int64_t excess = best_.excess();
    if (may_fit && excess > 0 && unrelieved_ > Limit(start)) {
      ABSL_ASSIGN_OR_RETURN(excess, Offer(start));
    }
    ABSL_RETURN_IF_ERROR(Search(start, excess));
    // Recomputing adds code. Where that has eaten the gain, only stream.
    if (!best_.profile.fits() && !IsHopeless(best_) &&
        costs_.remote_cycles_per_byte) {
      costs_.recomputes = false;
      ABSL_ASSIGN_OR_RETURN(excess, Offer(start));
      ABSL_RETURN_IF_ERROR(Search(start, excess));
    }
    Explain(best_, start, first_cycles);
    return std::move(best_);
  }

 private:
  static constexpr int kMaxTries = 5;

  // Goes on from a reserve that missed by `excess` bytes, or left that many
  // spare. It grows the reserve until the program fits, and then gives what is
  // spare back to speed, while there is much to gain.
  absl::Status Search(int64_t reserve, int64_t excess) {
    const int64_t tile = target_.tile_bytes();
    const int64_t most = tile - tile / 8;  // It leaves nothing for tensors.
    int64_t low = target_.resident_code_bytes();
    std::optional<int64_t> high;  // The least that fitted.
    for (int tries = 0; tries < kMaxTries && !IsHopeless(best_); ++tries) {
      if (excess > 0) {
        low = reserve;
      } else {
        high = reserve;
      }
      if (!high) {
        if (reserve >= most) break;
        reserve = std::min(most, reserve + excess + (tile / 64 << tries));
      } else {
        const bool is_cheap =
            best_.relief.cycles * 16 <=
            static_cast<double>(best_.profile.cycles().total());
        if (is_cheap || std::min(*high - low, -best_.excess()) < tile / 64)
          break;
        reserve += excess + tile / 128;
        if (reserve <= low || reserve >= *high) reserve = (low + *high) / 2;
      }
      ABSL_ASSIGN_OR_RETURN(excess, Offer(reserve));
    }
    return absl::OkStatus();
  }

  // Keeps the try if it is the best so far, and gives its excess.
  absl::StatusOr<int64_t> Offer(int64_t reserve) {
    ABSL_ASSIGN_OR_RETURN(Attempt next, Try(reserve, /*relieves=*/true));
    const int64_t excess = next.excess();
    if (next.rank() < best_.rank()) best_ = std::move(next);
    return excess;
  }

  // No reserve helps where the tensors missed their limit by far.
  bool IsHopeless(const Attempt& attempt) const {
    return attempt.relief.peak / target_.tiles() > target_.tile_bytes();
  }

  int64_t Limit(int64_t reserve) const { return LimitOf(target_, reserve); }

  absl::StatusOr<Attempt> Try(int64_t reserve, bool relieves) {
    Attempt attempt{.reserve = how_.reserve.emplace(reserve)};
    relieves = relieves && unrelieved_ > Limit(reserve);
    Graph relieved;
    if (relieves) {
      auto relieve = [&](const Graph& graph) -> absl::StatusOr<Graph> {
        ABSL_ASSIGN_OR_RETURN(attempt.relief,
                              Relieve(graph, Limit(reserve), costs_));
        return std::exchange(attempt.relief.graph, {});
      };
      ABSL_ASSIGN_OR_RETURN(
          relieved,
          RunPass({"relieve", relieve, /*enters_bodies=*/true}, graph_));
    }
    ABSL_ASSIGN_OR_RETURN(Lowered lowered, Lower(relieves ? relieved : graph_,
                                                 whole_, how_, pool_));
    attempt.compiled = std::make_unique<ChipProgram>(std::move(lowered.program),
                                                     whole_, pool_);
    attempt.compiled->plans = std::move(lowered.plans);
    attempt.compiled->warnings = std::move(lowered.warnings);
    attempt.compiled->reserve = lowered.reserve;
    if (how_.logs)
      attempt.compiled->dumps["lowering.txt"] = std::move(lowered.log);
    if (how_.logs && relieves)
      attempt.compiled->dumps["relieve.ir"] =
          ToText(relieved, kMaxDumpedElements);
    attempt.profile = attempt.compiled->profiler.ProfileOf();
    return attempt;
  }

  const Graph& graph_;
  const Target& whole_;
  const Target target_;  // Without the transfer space.
  LowerOptions how_;
  ThreadPool& pool_;
  EvictionCosts costs_;
  int64_t unrelieved_;
  Attempt best_;
};

absl::StatusOr<Attempt> FitWithSpace(const Graph& graph, const Options& options,
                                     LowerOptions how, TransferSpace space,
                                     ThreadPool& pool) {
  how.space = space;
  if (space == TransferSpace() || !HasCollectives(graph))
    return Fitter(graph, options, std::move(how), pool).Fit();
  auto durations = [&](const Graph& owner, const Op& op) {
    return Durations{RoughCycles(options.target, owner, op),
                     RoughLinkCycles(options.target, owner, op)};
  };
  auto overlap = [&](const Graph& own) {
    return OverlapCollectives(own, own.state_count(), durations);
  };
  ABSL_ASSIGN_OR_RETURN(
      const Graph overlapped,
      RunPass({"overlap_collectives", overlap, /*enters_bodies=*/true}, graph));
  ABSL_ASSIGN_OR_RETURN(Attempt attempt,
                        Fitter(overlapped, options, how, pool).Fit());
  if (how.logs) {
    attempt.compiled->dumps["overlap_collectives.ir"] =
        ToText(overlapped, kMaxDumpedElements);
  }
  return attempt;
}

// Rough costs choose a transfer space among those that leave the tensors room.
// Where memory is short anyway, a program with no space shows what one could
// hide. Whenever two programs are made, the faster wins.
absl::StatusOr<Attempt> FitAndOverlap(const Graph& graph,
                                      const Options& options, LowerOptions how,
                                      ThreadPool& pool) {
  const Target& target = options.target;
  auto fit = [&](TransferSpace space) {
    return FitWithSpace(graph, options, how, space, pool);
  };
  if (options.io_tiles) return fit(SpaceOf(target, *options.io_tiles));
  auto faster = [](Attempt& plain, Attempt& overlapped) {
    const bool overlaps =
        overlapped.profile.fits() &&
        (!plain.profile.fits() || overlapped.profile.runs_per_second() >
                                      plain.profile.runs_per_second());
    return std::move(overlaps ? overlapped : plain);
  };
  // A smaller gain may be none, by such rough costs. A second fit asks for
  // more, as it doubles the time to compile.
  constexpr double kLeastGain = 0.02;
  constexpr double kWorthASecondFit = 0.08;

  Workload workload = WorkloadOf(graph, target, how.overlaps_runs);
  const int64_t needed = UnrelievedBytes(graph);
  // The reserve's tenth for unevenness is a guess, and usually too much.
  const int64_t code = GuessReserve(graph, target) - target.tile_bytes() / 10;
  const TransferSpace roomy =
      ChooseSpace(target, workload, kLeastGain, [&](TransferSpace space) {
        return needed <= LimitOf(Without(target, space), code);
      });
  // A pinned plan may need the tiles that a space takes, which is an error that
  // the compiler's own choice must not cause.
  auto fit_or_none = [&](TransferSpace space) -> absl::StatusOr<Attempt> {
    absl::StatusOr<Attempt> attempt = fit(space);
    return absl::IsInvalidArgument(attempt.status()) ? Attempt()
                                                     : std::move(attempt);
  };
  auto is_tight = [](const Attempt& one) {
    return !one.profile.fits() || one.relief.cycles > 0;
  };
  if (roomy != TransferSpace()) {
    ABSL_ASSIGN_OR_RETURN(Attempt overlapped, fit_or_none(roomy));
    if (!is_tight(overlapped)) return overlapped;
    ABSL_ASSIGN_OR_RETURN(Attempt plain, fit({}));
    return faster(plain, overlapped);
  }
  ABSL_ASSIGN_OR_RETURN(Attempt first, fit({}));
  if (!first.profile.fits() || !is_tight(first)) return first;
  Measure(*first.compiled, first.profile, workload);
  const TransferSpace space =
      ChooseSpace(target, workload, kWorthASecondFit, [&](TransferSpace one) {
        return LimitOf(Without(target, one), first.reserve) > 0;
      });
  if (space == TransferSpace()) return first;
  how.reserve = first.reserve;
  ABSL_ASSIGN_OR_RETURN(Attempt second, fit_or_none(space));
  return faster(first, second);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ChipProgram>> LowerGraph(const Graph& graph,
                                                        const Options& options,
                                                        LowerOptions how,
                                                        ThreadPool& pool) {
  const Phase phase(options.on_phase, "Planning layers and placing tensors");
  how.conv = options.conv;
  how.planning = options.planning;
  const bool dumps = how.logs = !options.dump_ir.empty();
  auto schedule = [](const Graph& own) {
    return ScheduleOps(own, own.state_count());
  };
  ABSL_ASSIGN_OR_RETURN(
      const Graph scheduled,
      RunPass({"schedule", schedule, /*enters_bodies=*/true}, graph));
  ABSL_ASSIGN_OR_RETURN(
      Attempt attempt, FitAndOverlap(scheduled, options, std::move(how), pool));
  std::unique_ptr<ChipProgram> compiled = std::move(attempt.compiled);
  AddAssumptions(graph, compiled->assumptions);
  if (dumps)
    compiled->dumps["schedule.ir"] = ToText(scheduled, kMaxDumpedElements);
  return compiled;
}

absl::Status DumpChip(const ChipProgram& chip, int64_t index,
                      const std::string& folder) {
  if (folder.empty()) return absl::OkStatus();
  const std::string stem = absl::StrCat(folder, "/chip", index, "-");
  for (const auto& [name, text] : chip.dumps)
    ABSL_RETURN_IF_ERROR(WriteFile(stem + name, text));
  return WriteFile(stem + "program.txt",
                   ToText(chip.program, kMaxDumpedElements));
}

}  // namespace tilewright
