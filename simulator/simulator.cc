#include "simulator/simulator.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "backend/target.h"
#include "simulator/checker.h"
#include "simulator/host_access.h"
#include "simulator/strided_copy.h"
#include "simulator/vertices/vertices.h"
#include "support/text.h"

namespace tilewright {
namespace {

// A thread takes tiles in runs: enough runs to balance the threads, and each
// long enough to be worth handing over.
constexpr int64_t kRunsPerThread = 4;
constexpr int64_t kMinRun = 8;

class Machine : public Simulator {
 public:
  Machine(const Program& program, const Target& target, ThreadPool& pool,
          Memory memory)
      : program_(program),
        target_(target),
        pool_(pool),
        memory_(std::move(memory)),
        runners_(kRunsPerThread * pool.threads()) {}

  absl::Status Prepare(bool checked) {
    std::vector<absl::StatusOr<StepWork>> prepared(program_.steps.size());
    pool_.For(std::ssize(prepared), [&](int64_t at) {
      prepared[at] = PrepareStep(program_, program_.steps[at], memory_);
    });
    for (absl::StatusOr<StepWork>& work : prepared) {
      ABSL_RETURN_IF_ERROR(
          InContext(work.status(), absl::StrCat("step ", work_.size())));
      work_.push_back(*std::move(work));
    }
    if (checked)
      ABSL_RETURN_IF_ERROR(checker_.emplace(program_, memory_).Load());
    pool_.For(std::ssize(program_.initial_values), [&](int64_t i) {
      const auto& [buffer, value] = program_.initial_values[i];
      WriteBuffer(program_, memory_, buffer, value);
    });

    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs,
                                          Fabric* fabric) override {
    CHECK_EQ(inputs.size(), program_.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      CHECK_EQ(inputs[i].type(), program_.buffers[program_.inputs[i]].type);
      std::copy_n(inputs[i].data(), inputs[i].type().bytes(),
                  memory_.Host(program_.inputs[i]));
    }
    if (checker_) checker_->Reset();
    backup_.Save();
    step_runs_.assign(work_.size(), 0);
    repeats_.assign(work_.size(), 0);
    for (int64_t at = 0; at < std::ssize(work_);) {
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
    for (const BufferId id : program_.outputs) {
      Tensor& output = outputs.emplace_back(program_.buffers[id].type);
      std::copy_n(memory_.Host(id), output.type().bytes(),
                  output.mutable_data());
    }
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
  // What one thread needs for a run of tiles.
  struct Runner {
    Scratch scratch;
    // Where each message has been delivered in this run. The other tiles of a
    // multicast get the same bytes, so they copy them from there in one piece.
    std::vector<const std::byte*> delivered;
    absl::Status status;
  };

  // Gives the next step.
  absl::StatusOr<int64_t> RunStep(int64_t at, Fabric* fabric) {
    const Step& step = program_.steps[at];
    const StepWork& work = work_[at];
    ++step_runs_[at];
    if (step.link) ABSL_RETURN_IF_ERROR(Use(*step.link, fabric));
    ABSL_ASSIGN_OR_RETURN(const absl::Span<std::byte> slot, SlotOf(step, work));
    if (step.stream) std::ranges::copy(slot, memory_.Host(step.stream->window));
    if (checker_) {
      ABSL_RETURN_IF_ERROR(
          InContext(checker_->Check(at, work), absl::StrCat("step ", at)));
      // As on the device, every tile ends its exchange before any computes.
      ABSL_RETURN_IF_ERROR(RunTiles(work, /*exchange=*/true, std::nullopt));
    }
    ABSL_RETURN_IF_ERROR(RunTiles(work, /*exchange=*/!checker_, step.compute));

    if (step.stream)
      std::copy_n(memory_.Host(step.stream->window), slot.size(), slot.data());

    if (!step.jump ||
        (work.condition != nullptr && *work.condition != std::byte{0}))
      return at + 1;
    const int64_t to = step.jump->to;
    if (to > at) {
      repeats_[to - 1] = 0;  // If that is the end of a loop, the loop is over.
    } else if (++repeats_[at] > kMaxRepeats) {
      return Invalid("the loop has not ended after ", kMaxRepeats,
                     " iterations");
    }
    return to;
  }

  absl::Status Use(const LinkUse& link, Fabric* fabric) const {
    if (fabric == nullptr)
      return Invalid("the program needs links to other chips");
    auto bytes = [&](BufferId id) {
      return absl::MakeSpan(memory_.Host(id),
                            program_.buffers[id].type.bytes());
    };
    if (!link.received.valid())
      return fabric->Put(link.channel, bytes(link.sent));
    if (!link.sent.valid())
      return fabric->Get(link.channel, bytes(link.received));
    return fabric->AllToAll(/*stage=*/0, bytes(link.sent),
                            bytes(link.received));
  }

  // The bytes that a step's stream stands for.
  absl::StatusOr<absl::Span<std::byte>> SlotOf(const Step& step,
                                               const StepWork& work) const {
    if (!step.stream) return absl::Span<std::byte>();
    int64_t index = 0;
    std::memcpy(&index, work.slot, sizeof(index));
    const int64_t slots = program_.buffers[step.stream->slots].type.shape[0];
    if (index < -slots || index >= slots) {
      return Invalid("index ", index, " is out of range for an axis of size ",
                     slots);
    }
    const int64_t bytes = program_.buffers[step.stream->window].type.bytes();
    return absl::MakeSpan(
        memory_.Host(step.stream->slots) + (index + slots) % slots * bytes,
        bytes);
  }

  // Each tile computes right after its exchange, while its data is in cache.
  absl::Status RunTiles(const StepWork& work, bool exchange,
                        const std::optional<Compute>& compute) {
    const int64_t tiles = std::ssize(work.tiles);
    const int64_t runs =
        std::clamp<int64_t>(tiles / kMinRun, 1, std::ssize(runners_));
    pool_.For(runs, [&](int64_t run) {
      Runner& runner = runners_[run];
      runner.status = absl::OkStatus();
      runner.delivered.assign(work.messages.size(), nullptr);
      for (int64_t i = run * tiles / runs; i < (run + 1) * tiles / runs; ++i) {
        const TileWork& tile = work.tiles[i];
        if (exchange) Receive(work, tile, runner);
        if (!compute || tile.outputs.empty()) continue;
        runner.status.Update(
            RunVertex(compute->vertex,
                      {target_, tile.inputs, tile.outputs, runner.scratch}));
      }
    });
    for (int64_t run = 0; run < runs; ++run)
      ABSL_RETURN_IF_ERROR(runners_[run].status);
    return absl::OkStatus();
  }

  static void Receive(const StepWork& work, const TileWork& tile,
                      Runner& runner) {
    for (const auto& [index, to] : tile.deliveries) {
      const Message& message = work.messages[index];
      if (const std::byte* earlier =
              std::exchange(runner.delivered[index], to)) {
        std::memcpy(to, earlier, message.bytes);
        continue;
      }
      for (const Message::Piece& piece : message.pieces) {
        StridedCopy(message.NestOf(piece), message.width, piece.from,
                    to + piece.to);
      }
    }
  }

  const Program& program_;
  const Target& target_;
  ThreadPool& pool_;
  Memory memory_;
  std::vector<Runner> runners_;
  std::vector<StepWork> work_;
  std::optional<Checker> checker_;
  StateBackup backup_{program_, memory_};
  std::vector<int64_t> step_runs_;
  std::vector<int64_t>
      repeats_;  // Of each backward jump, since its loop began.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Simulator>> Simulator::Load(
    const Program& program, const Target& target, ThreadPool& pool,
    bool checked) {
  if (program.tiles != target.tiles()) {
    return Invalid("the program is for ", program.tiles,
                   " tiles, but the target has ", target.tiles());
  }
  ABSL_ASSIGN_OR_RETURN(Memory memory,
                        Memory::Create(program, target.tile_bytes()));
  auto machine =
      std::make_unique<Machine>(program, target, pool, std::move(memory));
  ABSL_RETURN_IF_ERROR(machine->Prepare(checked));
  return machine;
}

}  // namespace tilewright
