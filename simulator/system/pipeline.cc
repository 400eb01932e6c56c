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

class StageFabric : public Fabric {
 public:
  StageFabric(int64_t stage, Channels& channels, Fabric* replicas)
      : stage_(stage), channels_(channels), replicas_(replicas) {}

  absl::Status AllToAll(int64_t /*stage*/, Peers peers,
                        absl::Span<const std::byte> sent,
                        absl::Span<std::byte> received) override {
    if (replicas_ == nullptr)
      return Invalid("the program needs links to other replicas");
    return replicas_->AllToAll(stage_, peers, sent, received);
  }
  absl::Status Put(int64_t channel,
                   absl::Span<const std::byte> message) override {
    channels_.Put(channel, message);
    return absl::OkStatus();
  }
  absl::Status Get(int64_t channel, absl::Span<std::byte> message) override {
    return channels_.Get(channel, message);
  }

 private:
  int64_t stage_;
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
        chips_(std::move(chips)) {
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
      const StagePorts& stage = stages_[chip];
      std::vector<Tensor> own;
      for (const int64_t position :
           absl::MakeSpan(stage.inputs).subspan(stage.state))
        own.push_back(inputs[position - state]);
      StageFabric links(static_cast<int64_t>(chip), channels, fabric);
      ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results,
                            chips_[chip]->Run(own, &links));
      for (size_t i = 0; i < results.size(); ++i)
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
          "the host cannot start a thread for each stage: ", error.what())));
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

 private:
  Profile profile_;
  std::vector<StagePorts> stages_;
  std::vector<std::unique_ptr<Device>> chips_;
  // For each state tensor, its chip and its position there.
  absl::flat_hash_map<int64_t, std::pair<size_t, int64_t>> homes_;
  int64_t outputs_ = 0;
};

}  // namespace

std::unique_ptr<Device> Simulate(Package package, ThreadPool& pool,
                                 bool checked) {
  if (package.stages.size() == 1)
    return SimulateChip(std::move(package.stages[0].chip), pool, checked);
  Profile profile = ProfileOf(package);
  std::vector<StagePorts> ports;
  std::vector<std::unique_ptr<Device>> chips;
  for (PipelineStage& stage : package.stages) {
    ports.push_back({stage.inputs, stage.outputs, stage.state()});
    chips.push_back(SimulateChip(std::move(stage.chip), pool, checked));
  }
  return std::make_unique<PipelinedDevice>(std::move(profile), std::move(ports),
                                           std::move(chips));
}

}  // namespace tilewright
