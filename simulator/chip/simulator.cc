#include "simulator/chip/simulator.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "backend/program/program_verifier.h"
#include "backend/target.h"
#include "simulator/chip/checker.h"
#include "simulator/chip/host_access.h"
#include "simulator/chip/shared_memory.h"
#include "simulator/chip/streams.h"
#include "simulator/chip/tile_runner.h"
#include "simulator/chip/tile_shares.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tilewright {
namespace {

class Machine : public Simulator {
 public:
  Machine(const Program& program, Patterns patterns, ThreadPool& pool,
          Memory memory)
      : program_(program),
        patterns_(std::move(patterns)),
        pool_(pool),
        memory_(std::move(memory)) {}

  absl::Status Prepare(const Target& target, bool checked, ChipSite site) {
    site_ = site;
    ABSL_RETURN_IF_ERROR(
        PrepareSteps(program_, patterns_, memory_, pool_, work_));
    for (int i = 0; i < pool_.threads(); ++i)
      runners_.emplace_back(target, memory_);
    if (checked)
      ABSL_RETURN_IF_ERROR(checker_.emplace(program_, memory_).Load());
    // Each thread has one constant in memory at a time.
    std::vector<absl::Status> reads(program_.initial_values.size());
    pool_.For(std::ssize(reads),
              [&, flag = InterruptScope::Current()](int64_t i) {
                const InterruptScope scope(flag);
                reads[i] = LoadConstant(program_.initial_values[i]);
              });
    for (const absl::Status& read : reads) ABSL_RETURN_IF_ERROR(read);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs,
                                          Fabric* fabric) override {
    CHECK_EQ(inputs.size(), program_.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      WriteBuffer(program_, memory_, program_.inputs[i], inputs[i]);
    TakeOverCaches();
    if (checker_) checker_->Reset();
    backup_.Save(pool_);
    step_runs_.assign(program_.steps.size(), 0);
    turns_.assign(program_.steps.size(), 0);
    repeats_.assign(program_.steps.size(), 0);
    for (int64_t at = 0; at < std::ssize(program_.steps);) {
      const absl::StatusOr<int64_t> next = RunStep(at, fabric);
      if (!next.ok()) {
        Undo();
        const Layer& layer = program_.layers[program_.steps[at].layer];
        return InContext(
            next.status(),
            absl::StrCat("node ", Quoted(layer.name), " (", layer.op, ")"));
      }
      at = *next;
    }
    std::vector<Tensor> outputs;
    outputs.reserve(program_.outputs.size());
    for (const BufferId id : program_.outputs)
      outputs.push_back(ReadBuffer(program_, memory_, id));
    return outputs;
  }

  void Undo() override { backup_.Restore(); }

  void WriteState(int64_t index, const Tensor& value) override {
    WriteBuffer(program_, memory_, program_.state[index], value);
  }

  Tensor ReadState(int64_t index) const override {
    return ReadBuffer(program_, memory_, program_.state[index]);
  }

  const std::vector<int64_t>& step_runs() const override { return step_runs_; }

 private:
  absl::Status LoadConstant(const InitialValue& initial) {
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
    const BufferId buffer = initial.buffer;
    const Parameter parameter = initial.value.OfShard(site_.shard);
    const bool is_remote = program_.buffers[buffer].off_tiles();
    SharedMemory* const shared = is_remote ? site_.shared : nullptr;
    if (const auto block =
            shared != nullptr ? shared->Find(parameter) : nullptr) {
      memory_.Put(buffer, block);
      return absl::OkStatus();
    }
    // Remote memory starts as zeros, and takes no room on the host until used.
    if (!is_remote || !parameter.is_cache()) {
      ABSL_ASSIGN_OR_RETURN(const Tensor value, parameter.Read());
      WriteBuffer(program_, memory_, buffer, value);
    }
    if (shared != nullptr) shared->Add(parameter, memory_.BlockOf(buffer));
    return absl::OkStatus();
  }

  void TakeOverCaches() {
    if (site_.shared == nullptr) return;
    for (const auto& [buffer, value] : program_.initial_values) {
      if (!value.is_cache() || program_.buffers[buffer].off_tiles()) continue;
      auto read = [this, id = buffer] {
        return ReadBuffer(program_, memory_, id);
      };
      if (const std::optional<Tensor> latest =
              site_.shared->TakeOver(value.name(), {this, read}))
        WriteBuffer(program_, memory_, buffer, *latest);
    }
  }

  // Gives the next step.
  absl::StatusOr<int64_t> RunStep(int64_t at, Fabric* fabric) {
    const Step& step = program_.steps[at];
    const StepWork& work = work_.steps[at];
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
    ++step_runs_[at];
    if (checker_) checker_->Enter(at);
    if (step.awaits && program_.Lands(program_.steps[*step.awaits]))
      ABSL_RETURN_IF_ERROR(DoWork(*step.awaits, fabric));
    if (checker_) ABSL_RETURN_IF_ERROR(checker_->Claim(at));
    // Incoming data lands as late as it may, so a missing wait shows.
    if (!step.in_background || !program_.Lands(step))
      ABSL_RETURN_IF_ERROR(DoWork(at, fabric));

    if (!step.jump ||
        (work.condition != nullptr && *work.condition != std::byte{0}))
      return at + 1;
    const int64_t to = step.jump->to;
    if (to > at) {
      repeats_[to - 1] = 0;  // If that is the end of a loop, the loop is over.
    } else if (++repeats_[at] > kMaxLoopTrips) {
      return Invalid("the loop has not ended after ", kMaxLoopTrips,
                     " iterations");
    }
    return to;
  }

  // Runs a step's transfers and its vertex.
  absl::Status DoWork(int64_t at, Fabric* fabric) {
    const Step& step = program_.steps[at];
    const StepWork& work = work_.steps[at];
    if (step.link) {
      runners_[0].Begin(work);
      runners_[0].FillMessage();
      ABSL_RETURN_IF_ERROR(Use(*step.link, fabric));
    }
    const int64_t turn = turns_[at]++;
    const std::byte* slot = work.slot != nullptr
                                ? work.slot
                                : reinterpret_cast<const std::byte*>(&turn);
    if (step.stream)
      ABSL_RETURN_IF_ERROR(
          MoveWindow(program_, memory_, *step.stream, slot, /*inwards=*/true));
    if (checker_) {
      ABSL_RETURN_IF_ERROR(
          InContext(checker_->Check(at, work), absl::StrCat("step ", at)));
      // As on the device, every tile ends its exchange before any computes.
      ABSL_RETURN_IF_ERROR(RunTiles(work, /*exchange=*/true, std::nullopt));
    }
    if (step.pick) return PointWindow(program_, memory_, *step.pick, slot);
    FillShared(work);
    ABSL_RETURN_IF_ERROR(RunTiles(work, /*exchange=*/!checker_, step.compute));
    if (step.stream && std::ranges::count(step.exchanges, step.stream->window,
                                          &Exchange::to) > 0)
      return MoveWindow(program_, memory_, *step.stream, slot,
                        /*inwards=*/false);
    return absl::OkStatus();
  }

  absl::Status Use(const LinkUse& link, Fabric* fabric) const {
    if (fabric == nullptr)
      return Invalid("the program needs links to other chips");
    auto bytes = [&](BufferId id) {
      return absl::MakeSpan(memory_.Host(id),
                            program_.buffers[id].type.packed_bytes());
    };
    if (!link.received.valid())
      return fabric->Put(link.channel, bytes(link.sent));
    if (!link.sent.valid())
      return fabric->Get(link.channel, bytes(link.received));
    return fabric->AllToAll(
        /*stage=*/0,
        {program_.buffers[link.received].type.shape[0], link.stride},
        bytes(link.sent), bytes(link.received));
  }

  void FillShared(const StepWork& work) {
    for (const Inflow& inflow : work.inflows) {
      if (inflow.keeping != Placement::Keeping::kShared) continue;
      pool_.For(std::ssize(inflow.delivery->starts) - 1,
                [&](int64_t block) { runners_[0].FillShared(inflow, block); });
    }
  }

  // Each tile computes right after its exchange, while its data is in cache.
  absl::Status RunTiles(const StepWork& work, bool exchange,
                        const std::optional<Compute>& compute) {
    if (work.end <= work.begin) return absl::OkStatus();
    TileShares shares(work.begin, work.end, std::ssize(runners_));
    // The lowest tile's error, whichever thread meets it.
    std::mutex mutex;
    std::pair<int64_t, absl::Status> failure = {work.end, {}};
    pool_.For(shares.threads(),
              [&, flag = InterruptScope::Current()](int64_t thread) {
                const InterruptScope scope(flag);
                TileRunner& runner = runners_[thread];
                runner.Begin(work);
                shares.ForEachRun(thread, [&](int64_t first, int64_t end) {
                  for (int64_t tile = first; tile < end; ++tile) {
                    if (exchange) runner.Receive(tile);
                    absl::Status status =
                        compute ? runner.Compute(compute->vertex, tile)
                                : absl::OkStatus();
                    if (status.ok()) continue;
                    const std::scoped_lock lock(mutex);
                    if (tile < failure.first)
                      failure = {tile, std::move(status)};
                  }
                  return !IsInterrupted();
                });
              });
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
    return failure.second;
  }

  const Program& program_;
  const Patterns patterns_;
  ThreadPool& pool_;
  Memory memory_;
  ChipSite site_;
  std::vector<TileRunner> runners_;  // For each thread.
  ProgramWork work_;
  std::optional<Checker> checker_;
  StateBackup backup_{program_, memory_};
  std::vector<int64_t> step_runs_;
  std::vector<int64_t> turns_;  // How often each step has done its work.
  // Of each backward jump, since its loop began.
  std::vector<int64_t> repeats_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Simulator>> Simulator::Load(
    const Program& program, const Target& target, ThreadPool& pool,
    bool checked, ChipSite site) {
  ABSL_ASSIGN_OR_RETURN(Patterns patterns,
                        VerifyProgram(program, target, pool));
  ABSL_ASSIGN_OR_RETURN(Memory memory,
                        Memory::Create(program, patterns, target.tile_bytes(),
                                       /*by_tile=*/checked));
  auto machine = std::make_unique<Machine>(program, std::move(patterns), pool,
                                           std::move(memory));
  ABSL_RETURN_IF_ERROR(machine->Prepare(target, checked, site));
  return machine;
}

}  // namespace tilewright
