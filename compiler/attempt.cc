#include "compiler/attempt.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "backend/grid.h"
#include "backend/machine/cycle_model.h"
#include "compiler/code_parts.h"
#include "compiler/op_cycles.h"
#include "ir/footprint.h"
#include "ir/pass_manager.h"
#include "ir/printer.h"
#include "lowering/memory/budget.h"
#include "support/text.h"
#include "transforms/memory/schedule.h"
#include "transforms/memory/stream.h"
#include "transforms/slicing/slice.h"

namespace tilewright {
namespace {

std::string Some(int64_t count, std::string_view one, std::string_view many) {
  return absl::StrCat(count, " ", count == 1 ? one : many);
}

int64_t CountSliceLoops(const Graph& graph) {
  int64_t count = 0;
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Loop>() && op.origin.role == OpRole::kSliceLoop) ++count;
    for (const GraphRef& body : BodiesOf(op.attrs))
      count += CountSliceLoops(*body);
  }
  return count;
}

class Attempter {
 public:
  Attempter(const FitProblem& problem, Approach approach, int64_t room)
      : problem_(problem),
        approach_(approach),
        how_(problem.how),
        used_(problem.target),
        graph_(&problem.graph) {
    // Fewer tiles still lie on the same grid.
    if (HasGrid(used_))
      used_.mutable_network()->set_columns(TileColumns(used_));
    used_.set_tiles(approach.tiles);
    used_.set_exchange_bytes_per_cycle(used_.exchange_bytes_per_cycle() /
                                       approach.exchange_divisor);
    computing_ = Without(used_, approach.space);
    how_.space = approach.space;
    how_.room = room;
    limit_ =
        TensorLimit(approach, room, GuessCode(problem.graph, problem.target));
  }

  absl::StatusOr<Attempt> Run(bool needs_relief) && {
    if (approach_.space != TransferSpace() && HasOpOf<op::AllToAll>(*graph_))
      ABSL_RETURN_IF_ERROR(HideCollectives());
    attempt_.tensor_bytes = UnrelievedBytes(*graph_);
    if (approach_.relief != Relief::kNone && problem_.may_stream)
      ABSL_RETURN_IF_ERROR(Slice());
    if (problem_.StreamsWeights()) ABSL_RETURN_IF_ERROR(StreamWeights());
    if (approach_.relief != Relief::kNone && attempt_.tensor_bytes > limit_)
      ABSL_RETURN_IF_ERROR(Evict());
    if (needs_relief && !large_ && relief_.cycles == 0)
      return std::move(attempt_);
    ABSL_ASSIGN_OR_RETURN(Lowered lowered,
                          Lower(*graph_, used_, how_, problem_.pool));
    Measure(std::move(lowered.program));
    const auto& tiles = attempt_.profile.details(0).tiles().bytes();
    attempt_.peak =
        *std::max_element(tiles.begin(), tiles.begin() + computing_.tiles());
    attempt_.code =
        attempt_.profile.memory().code_bytes() - used_.resident_code_bytes();
    if (const int64_t tile = used_.tile_bytes();
        problem_.may_stream && attempt_.peak > tile &&
        attempt_.peak - attempt_.code < tile) {
      Program program = attempt_.chip->program;
      if (LoadCodeInParts(program, lowered.plans, problem_.target,
                          problem_.pool))
        Measure(std::move(program));
    }
    ChipProgram& chip = *attempt_.chip;
    chip.plans = std::move(lowered.plans);
    chip.warnings = std::move(lowered.warnings);
    chip.room = *how_.room;
    if (how_.logs) dumps_["lowering.txt"] = std::move(lowered.log);
    chip.dumps = std::move(dumps_);
    Explain();
    return std::move(attempt_);
  }

 private:
  absl::Status Apply(std::string_view name, decltype(Pass::run) run) {
    ABSL_ASSIGN_OR_RETURN(
        changed_,
        RunPass({name, std::move(run), /*enters_bodies=*/true}, *graph_));
    graph_ = &changed_;
    if (how_.logs)
      dumps_[absl::StrCat(name, ".ir")] = ToText(changed_, kMaxDumpedElements);
    return absl::OkStatus();
  }

  auto CyclesOfOp() const {
    return [this](const Graph& owner, const Op& op) {
      return RoughCycles(computing_, owner, op);
    };
  }

  // To a power of two, so that a slightly faster memory gets the same choices.
  double RemoteCyclesPerByte() const {
    return std::exp2(
        std::round(std::log2(MachineModel(computing_).RemoteCycles(1))));
  }

  absl::Status HideCollectives() {
    auto durations = [&](const Graph& owner, const Op& op) {
      return Durations{RoughCycles(used_, owner, op),
                       RoughLinkCycles(used_, owner, op)};
    };
    return Apply("overlap_collectives", [&](const Graph& graph) {
      return OverlapCollectives(graph, graph.state_count(), durations);
    });
  }

  absl::Status Slice() {
    const MachineModel machine(computing_);
    // A plan fetches weights in a few steps, or in many if those are pipelined.
    large_ = LeastBytesToSlice(
        *graph_, limit_,
        machine.OverlapsExchange() ? slicing::kPipelinedPieces : 4);
    if (!large_) return absl::OkStatus();
    slicing::Limits limits{
        .room = limit_,
        .large = *large_,
        .streams_weights =
            problem_.StreamsWeights() || LastingBytes(*graph_) > limit_ / 2,
        .pipelines_products = machine.OverlapsExchange(),
        .outputs_go_to_host = how_.uses_host,
        .costs = {
            .of_op = CyclesOfOp(),
            .of_step = static_cast<double>(2 * machine.ExchangeCycles() +
                                           used_.control().launch_cycles()),
            .of_transfer = static_cast<double>(machine.RemoteLatency()),
            .of_remote_byte = RemoteCyclesPerByte(),
            .of_exchanged_byte =
                machine.Crowding() /
                static_cast<double>(
                    computing_.tiles() *
                    machine.BytesPerCycle(CopyPath::kExchange))}};
    if (const TransferSpace space = approach_.space; space != TransferSpace())
      limits.transfers =
          (space.io_tiles > 0 ? space.io_tiles : approach_.tiles) *
          space.bytes / 4 * 3;
    ABSL_RETURN_IF_ERROR(Apply("slice", [&](const Graph& graph) {
      return SliceLargeOps(graph, limits);
    }));
    attempt_.tensor_bytes = UnrelievedBytes(*graph_);
    return absl::OkStatus();
  }

  absl::Status StreamWeights() {
    ABSL_RETURN_IF_ERROR(Apply("stream_weights", [](const Graph& graph) {
      return StreamTensors(graph, FindWeights(graph));
    }));
    attempt_.tensor_bytes = UnrelievedBytes(*graph_);
    return absl::OkStatus();
  }

  absl::Status Evict() {
    constexpr int64_t kCopiesPerOp = 10;
    const MachineModel machine(computing_);
    EvictionCosts costs{
        .cycles_of = CyclesOfOp(),
        .remote_latency = static_cast<double>(machine.RemoteLatency()),
        .remote_bytes = used_.remote_bytes(),
        .bytes_per_op =
            computing_.tiles() * kCopiesPerOp * used_.copy_code_bytes()};
    if (problem_.may_stream)
      costs.remote_cycles_per_byte = RemoteCyclesPerByte();
    return Apply("relieve", [&](const Graph& graph) -> absl::StatusOr<Graph> {
      ABSL_ASSIGN_OR_RETURN(
          relief_, Relieve(graph, limit_, costs, problem_.takes_first_fit));
      attempt_.tensor_bytes = relief_.peak;
      return std::exchange(relief_.graph, {});
    });
  }

  void Measure(Program program) {
    attempt_.chip = std::make_unique<ChipProgram>(
        std::move(program), problem_.target, problem_.pool);
    attempt_.profile = attempt_.chip->profiler.ProfileOf();
  }

  void Decide(const std::string& what, int64_t cycles,
              std::string_view cost = "a cost") {
    attempt_.chip->decisions.push_back(
        absl::StrCat(what, ", at ", cost, " of ", cycles, " cycles"));
    attempt_.added_cycles += static_cast<double>(cycles);
  }

  void Explain() {
    ChipProgram& chip = *attempt_.chip;
    if (relief_.recomputed_ops > 0) {
      Decide(absl::StrCat("Computed ",
                          Some(relief_.recomputed_ops, "tensor", "tensors"),
                          " again instead of keeping them"),
             chip.profiler.RecomputedCycles());
    }
    ExplainStreaming();
    int64_t serial = 0;
    int64_t extra = 0;
    for (const PlanRecord& plan : chip.plans) {
      if (plan.serial_cycles <= 0) continue;
      ++serial;
      extra +=
          plan.serial_cycles * chip.program.steps[plan.first_step].assumed_runs;
    }
    attempt_.serial_cycles = static_cast<double>(extra);
    if (serial > 0) {
      Decide(absl::StrCat("Ran ",
                          Some(serial, "conv or matmul", "convs or matmuls"),
                          " in several steps, for smaller temporaries"),
             extra, "an estimated cost");
    }
    if (const int64_t parts =
            std::ranges::count(chip.program.steps, true, &Step::loads_code);
        parts > 0) {
      const int64_t cycles = chip.profiler.LoadingCycles();
      Decide(absl::StrCat("Loaded the code in ", parts,
                          " parts from remote memory"),
             cycles);
      attempt_.loading_cycles = static_cast<double>(cycles);
    }
  }

  void ExplainStreaming() {
    std::vector<std::string> remote;
    if (relief_.streamed_tensors > 0) {
      remote.push_back(absl::StrCat(
          FormatBytes(relief_.streamed_bytes), " of weights and state in ",
          Some(relief_.streamed_tensors, "tensor", "tensors")));
    }
    if (relief_.spilled_bytes > 0)
      remote.push_back(FormatBytes(relief_.spilled_bytes) + " of activations");
    const Profiler& profiler = attempt_.chip->profiler;
    const int64_t loops = CountSliceLoops(*graph_);
    if (loops > 0) {
      Decide(absl::StrCat("Streamed tensors of ",
                          FormatBytes(large_.value_or(0)), " or more through ",
                          Some(loops, "loop", "loops"), " over slices"),
             profiler.SlicingCycles());
    } else if (large_) {
      remote.push_back(absl::StrCat("parts of tensors of ",
                                    FormatBytes(*large_), " or more"));
    }
    if (remote.empty()) return;
    Decide(absl::StrCat("Streamed ", absl::StrJoin(remote, " and "),
                        " from remote memory"),
           profiler.StreamingCycles());
  }

  const FitProblem& problem_;
  const Approach approach_;
  LowerOptions how_;
  Target used_;
  Target computing_;  // Without the transfer space.
  int64_t limit_ = 0;
  const Graph* graph_;  // The problem's, or `changed_`.
  Graph changed_;
  std::optional<int64_t> large_;
  Relieved relief_;
  decltype(ChipProgram::dumps) dumps_;
  Attempt attempt_;
};

}  // namespace

int64_t TensorLimit(Approach approach, int64_t room, int64_t code) {
  int64_t each = room - std::min((room + code) / 7, room / 3);
  for (auto more = static_cast<int>(approach.relief);
       more > static_cast<int>(Relief::kLeast); --more)
    each = each * 3 / 4;
  return each * (approach.tiles - approach.space.io_tiles);
}

int64_t UnrelievedBytes(const Graph& graph) {
  return LastingBytes(graph) + Footprint(graph, graph.state_count()).Peak();
}

bool FitProblem::StreamsWeights() const {
  return may_stream && MachineModel(target).StreamsWeights();
}

absl::StatusOr<Attempt> Try(const FitProblem& problem, Approach approach,
                            int64_t room, bool needs_relief) {
  return Attempter(problem, approach, room).Run(needs_relief);
}

}  // namespace tilewright
