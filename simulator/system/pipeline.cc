#include "simulator/system/pipeline.h"

#include <algorithm>
#include <exception>
#include <new>
#include <thread>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "backend/misfit.h"
#include "backend/timing/package_profile.h"
#include "simulator/system/channels.h"
#include "simulator/system/one_chip.h"
#include "support/interrupt.h"

namespace tilewright {
namespace {

// The links of one chip, which is a shard of a stage.
class ChipFabric : public Fabric {
 public:
  ChipFabric(int64_t chip, int64_t shards, Channels& channels, Fabric* replicas)
      : stage_(chip / shards),
        shard_(chip % shards),
        shards_(shards),
        channels_(channels),
        replicas_(replicas) {}

  absl::Status AllToAll(int64_t /*stage*/, Peers peers,
                        absl::Span<const std::byte> sent,
                        absl::Span<std::byte> received) override {
    if (shards_ > 1) return SwapWithShards(peers, sent, received);
    if (replicas_ == nullptr)
      return Invalid("the program needs links to other replicas");
    return replicas_->AllToAll(stage_, peers, sent, received);
  }

  absl::Status Put(int64_t channel,
                   absl::Span<const std::byte> message) override {
    channels_.Put({channel, shard_, shard_}, message);
    return absl::OkStatus();
  }

  absl::Status Get(int64_t channel, absl::Span<std::byte> message) override {
    return channels_.Get({channel, shard_, shard_}, message);
  }

 private:
  absl::Status SwapWithShards(Peers peers, absl::Span<const std::byte> sent,
                              absl::Span<std::byte> received) {
    const int64_t channel = -1 - stage_;  // No message between stages has it.
    const size_t slice = received.size() / peers.count;
    for (int64_t i = 0; i < peers.count; ++i) {
      channels_.Put({channel, shard_, peers.At(i, shard_)},
                    sent.subspan(sent.size() == slice ? 0 : i * slice, slice));
    }
    for (int64_t i = 0; i < peers.count; ++i) {
      ABSL_RETURN_IF_ERROR(channels_.Get({channel, peers.At(i, shard_), shard_},
                                         received.subspan(i * slice, slice)));
    }
    return absl::OkStatus();
  }

  int64_t stage_;
  int64_t shard_;
  int64_t shards_;
  Channels& channels_;
  Fabric* replicas_;
};

// As in PipelineStage, but without a hold on the program's weights.
struct StagePorts {
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  int64_t state = 0;
};

class PipelinedDevice : public Device {
 public:
  PipelinedDevice(Profile profile, std::vector<StagePorts> stages,
                  std::vector<std::unique_ptr<Device>> chips)
      : profile_(std::move(profile)),
        stages_(std::move(stages)),
        chips_(std::move(chips)),
        shards_(std::ssize(chips_) / std::ssize(stages_)) {
    for (size_t chip = 0; chip < stages_.size(); ++chip) {
      const StagePorts& stage = stages_[chip];
      outputs_ += std::ssize(stage.outputs) - stage.state;
      for (int64_t i = 0; i < stage.state; ++i)
        homes_[stage.inputs[i]] = {chip, i};
    }
  }

  absl::Status Load() override {
    if (!profile_.fits()) return DoesNotFit(profile_);
    for (const auto& chip : chips_) ABSL_RETURN_IF_ERROR(chip->Load());
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs,
                                          Fabric* fabric) override {
    ABSL_RETURN_IF_ERROR(Load());
    const int64_t state = std::ssize(homes_);
    std::vector<Tensor> outputs(outputs_);
    Channels channels(chips_.size());
    auto run_stage = [&](size_t chip) -> absl::Status {
      const StagePorts& stage = stages_[chip / shards_];
      std::vector<Tensor> own;
      for (const int64_t position :
           absl::MakeSpan(stage.inputs).subspan(stage.state))
        own.push_back(inputs[position - state]);
      ChipFabric links(static_cast<int64_t>(chip), shards_, channels, fabric);
      ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results,
                            chips_[chip]->Run(own, &links));
      // The shards of a stage all give the same.
      for (size_t i = 0; chip % shards_ == 0 && i < results.size(); ++i)
        outputs[stage.outputs[stage.state + i] - state] = std::move(results[i]);
      return absl::OkStatus();
    };
    auto end = [&](const absl::Status& status) {
      channels.End(status);
      if (!status.ok() && fabric != nullptr) fabric->Abort();
    };
    auto run = [&, flag = InterruptScope::Current()](size_t chip) {
      const InterruptScope scope(flag);
      try {
        end(run_stage(chip));
      } catch (const std::bad_alloc&) {
        end(absl::ResourceExhaustedError("the host is out of memory"));
      }
    };
    std::vector<std::jthread> threads;
    try {
      for (size_t chip = 1; chip < chips_.size(); ++chip)
        threads.emplace_back(run, chip);
    } catch (const std::exception& error) {
      end(absl::ResourceExhaustedError(absl::StrCat(
          "the host cannot start a thread for each chip: ", error.what())));
    }
    run(0);
    threads.clear();
    if (channels.failure().ok()) return outputs;
    Undo();
    return channels.failure();
  }

  std::unique_ptr<Device> Replicate() const override {
    std::vector<std::unique_ptr<Device>> chips(chips_.size());
    std::ranges::transform(chips_, chips.begin(), &Device::Replicate);
    return std::make_unique<PipelinedDevice>(profile_, stages_,
                                             std::move(chips));
  }

  void Undo() override {
    for (const auto& chip : chips_) chip->Undo();
  }

  absl::Status WriteState(int64_t index, const Tensor& value) override {
    ABSL_RETURN_IF_ERROR(Load());
    const auto [chip, position] = homes_.at(index);
    return chips_[chip]->WriteState(position, value);
  }

  absl::StatusOr<Tensor> ReadState(int64_t index) override {
    ABSL_RETURN_IF_ERROR(Load());
    const auto [chip, position] = homes_.at(index);
    return chips_[chip]->ReadState(position);
  }

  Profile profile() const override { return profile_; }

  StepRuns step_runs() const override {
    StepRuns runs;
    for (size_t stage = 0; stage < stages_.size(); ++stage)
      runs.push_back(chips_[stage * shards_]->step_runs()[0]);
    return runs;
  }

 private:
  Profile profile_;
  std::vector<StagePorts> stages_;
  std::vector<std::unique_ptr<Device>> chips_;  // By stage, and then by shard.
  int64_t shards_;  // A program with state has only one.
  // For each state tensor, its chip and its position there.
  absl::flat_hash_map<int64_t, std::pair<size_t, int64_t>> homes_;
  int64_t outputs_ = 0;
};

}  // namespace

std::unique_ptr<Device> Simulate(Package package, ThreadPool& pool,
                                 bool checked,
                                 absl::Span<SharedMemory> shared) {
  const int64_t shards = package.shards();
  auto site = [&](int64_t shard) {
    return ChipSite{shard, shared.empty() ? nullptr : &shared[shard]};
  };
  if (package.chips() == 1)
    return SimulateChip(std::move(package.stages[0].chip), pool, checked,
                        site(0));
  Profile profile = ProfileOf(package);
  std::vector<StagePorts> ports;
  std::vector<std::unique_ptr<Device>> chips;
  for (PipelineStage& stage : package.stages) {
    ports.push_back({stage.inputs, stage.outputs, stage.state()});
    const std::shared_ptr<ChipProgram> chip = std::move(stage.chip);
    for (int64_t shard = 0; shard < shards; ++shard)
      chips.push_back(SimulateChip(chip, pool, checked, site(shard)));
  }
  return std::make_unique<PipelinedDevice>(std::move(profile), std::move(ports),
                                           std::move(chips));
}

}  // namespace tilewright
