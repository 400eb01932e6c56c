#include "runtime/fit.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "ir/footprint.h"
#include "lowering/memory/budget.h"
#include "runtime/op_cycles.h"
#include "support/text.h"
#include "transforms/memory/relieve.h"
#include "transforms/memory/schedule.h"

namespace tilewright {
namespace {

using Result = absl::StatusOr<std::unique_ptr<Compiled>>;

void AddAssumptions(const Graph& graph, std::vector<std::string>& assumptions) {
  for (const Op& op : graph.ops()) {
    auto assume = [&](std::string_view what) {
      assumptions.push_back(absl::StrCat("the estimate counts ", what, " of ",
                                         op.origin.ToString(),
                                         ". A run counts what happens"));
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
  std::unique_ptr<Compiled> compiled;
  Profile profile;
  int64_t reserve = 0;
  Relieved relief;  // Without its graph.

  int64_t excess() const {
    return profile.memory().peak_tile_bytes() - profile.memory().tile_bytes();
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

void Explain(Attempt& attempt, const Attempt* plain) {
  std::vector<std::string>& decisions = attempt.compiled->decisions;
  const Relieved& relief = attempt.relief;
  const Profile::Cycles& cycles = attempt.profile.cycles();
  int64_t recomputing = 0;
  for (const Profile::Layer& layer : attempt.profile.layers()) {
    if (layer.op().ends_with(kRecomputed)) recomputing += layer.cycles();
  }
  if (relief.recomputed_ops > 0) {
    decisions.push_back(
        absl::StrCat("Computed ", Tensors(relief.recomputed_ops),
                     " again instead of keeping them, at a cost of ",
                     recomputing, " cycles"));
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
  for (const PlanRecord& plan : attempt.compiled->lowered.plans) {
    if (plan.serial_cycles > 0)
      ++serial,
          extra +=
          plan.serial_cycles *
          attempt.compiled->lowered.program.steps[plan.first_step].assumed_runs;
  }
  if (serial > 0) {
    decisions.push_back(absl::StrCat(
        "Ran ", serial, serial == 1 ? " conv or matmul" : " convs or matmuls",
        " in several steps, for smaller temporaries, at an estimated cost of ",
        extra, " cycles"));
  }
  if (plain != nullptr && decisions.empty()) {
    decisions.push_back(absl::StrCat(
        "Planned each layer for ",
        FormatBytes(attempt.reserve - plain->reserve),
        " less of temporaries on a tile, at a cost of ",
        cycles.total() - plain->profile.cycles().total(), " cycles"));
  }
}

// A tile's bytes go to a reserve for code and unevenness, to the tensors, and
// to temporaries. The reserve is a guess at first, which each program corrects.
class Fitter {
 public:
  Fitter(const Graph& graph, const Options& options, LowerOptions how,
         ThreadPool& pool)
      : graph_(graph),
        target_(options.target),
        how_(std::move(how)),
        pool_(pool),
        costs_{[&](const Graph& owner, const Op& op) {
          return RoughCycles(target_, owner, op);
        }},
        unrelieved_(LastingBytes(graph, how_.state) +
                    Footprint(graph, how_.state).Peak()) {
    if (options.memory == MemoryMode::kAuto && target_.remote_bytes() > 0)
      costs_.remote_cycles_per_byte = RemoteCyclesPerByte(target_);
    costs_.remote_bytes = target_.remote_bytes();
    constexpr int64_t kCopiesPerOp = 10;
    costs_.bytes_per_op =
        target_.tiles() * kCopiesPerOp * target_.copy_code_bytes();
    costs_.remote_latency =
        static_cast<double>(target_.remote_latency_cycles());
  }

  Result Fit() {
    const int64_t tile = target_.tile_bytes();
    const int64_t guess = GuessReserve(graph_, target_);
    // Where the tensors alone nearly fill the chip, they may still fit as they
    // are.
    const bool may_fit = unrelieved_ / target_.tiles() <
                         tile - target_.resident_code_bytes() - tile / 16;
    ABSL_ASSIGN_OR_RETURN(Attempt best, Try(guess, !may_fit));
    if (may_fit && best.profile.fits()) return Finish(std::move(best), nullptr);
    const Attempt plain{nullptr, best.profile, guess};

    // `low` is too small a reserve, unless it is the least there is.
    int64_t low = target_.resident_code_bytes();
    const int64_t most = tile - tile / 8;  // It leaves nothing for tensors.
    int64_t reserve = guess;
    int64_t excess = best.excess();
    for (int tries = 0; excess > 0 && tries < kMaxTries && !IsHopeless(best);
         ++tries) {
      // Recomputing adds code. Where that has eaten the gain, only stream.
      const bool is_stuck =
          tries > 0 &&
          (excess > best.excess() || reserve >= most || tries >= kMaxTries - 2);
      if (is_stuck && costs_.recomputes && costs_.remote_cycles_per_byte) {
        costs_.recomputes = false;
      } else if (tries > 0 && reserve >= most) {
        break;
      } else {
        low = reserve;
        reserve = std::min(most, reserve + excess + (tile / 64 << tries));
      }
      ABSL_ASSIGN_OR_RETURN(Attempt next, Try(reserve, true));
      excess = next.excess();
      if (next.rank() < best.rank()) best = std::move(next);
    }
    // What is spare goes back to speed, while there is much to gain.
    int64_t high = best.reserve;
    for (int tries = 0; best.profile.fits() && tries < kMaxTries / 2 &&
                        high - low > tile / 32 &&
                        best.relief.cycles * 16 >
                            static_cast<double>(best.profile.cycles().total());
         ++tries) {
      reserve = std::max((low + high) / 2, high + best.excess() - tile / 16);
      ABSL_ASSIGN_OR_RETURN(Attempt next, Try(reserve, true));
      (next.profile.fits() ? high : low) = reserve;
      if (next.rank() < best.rank()) best = std::move(next);
    }
    return Finish(std::move(best), may_fit ? &plain : nullptr);
  }

 private:
  static constexpr int kMaxTries = 6;

  // No reserve helps where the tensors missed their limit by far.
  bool IsHopeless(const Attempt& attempt) const {
    return attempt.relief.peak / target_.tiles() > target_.tile_bytes();
  }

  // For the tensors on all tiles. It leaves each op room for a lean plan.
  int64_t Limit(int64_t reserve) const {
    return (target_.tile_bytes() - reserve - target_.tile_bytes() / 8) *
           target_.tiles();
  }

  absl::StatusOr<Attempt> Try(int64_t reserve, bool relieves) {
    Attempt attempt{.reserve = how_.reserve.emplace(reserve)};
    relieves = relieves && unrelieved_ > Limit(reserve);
    if (relieves) {
      ABSL_ASSIGN_OR_RETURN(
          attempt.relief, Relieve(graph_, how_.state, Limit(reserve), costs_));
    }
    ABSL_ASSIGN_OR_RETURN(
        Lowered lowered,
        Lower(relieves ? attempt.relief.graph : graph_, target_, how_, pool_));
    attempt.relief.graph = {};
    attempt.compiled =
        std::make_unique<Compiled>(std::move(lowered), target_, pool_);
    attempt.profile = attempt.compiled->profiler.ProfileOf();
    return attempt;
  }

  static Result Finish(Attempt attempt, const Attempt* plain) {
    Explain(attempt, plain != nullptr && attempt.reserve > plain->reserve
                         ? plain
                         : nullptr);
    return std::move(attempt.compiled);
  }

  const Graph& graph_;
  const Target& target_;
  LowerOptions how_;
  ThreadPool& pool_;
  EvictionCosts costs_;
  int64_t unrelieved_;
};

}  // namespace

Result LowerGraph(const Graph& graph, const Options& options, LowerOptions how,
                  ThreadPool& pool) {
  const Phase phase(options.on_phase, "Planning layers and placing tensors");
  PlanCache own_cache;
  if (how.plan_cache == nullptr) how.plan_cache = &own_cache;
  how.conv = options.conv;
  how.planning = options.planning;
  ABSL_ASSIGN_OR_RETURN(const Graph scheduled, ScheduleOps(graph, how.state));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Compiled> compiled,
                        Fitter(scheduled, options, std::move(how), pool).Fit());
  AddAssumptions(graph, compiled->assumptions);
  return compiled;
}

}  // namespace tilewright
