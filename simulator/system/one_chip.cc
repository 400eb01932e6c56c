#include "simulator/system/one_chip.h"

#include <utility>

#include "backend/misfit.h"
#include "simulator/chip/simulator.h"

namespace tilewright {
namespace {

class SimulatedDevice : public Device {
 public:
  SimulatedDevice(std::shared_ptr<ChipProgram> chip, ThreadPool& pool,
                  bool checked, ChipSite site)
      : chip_(std::move(chip)), pool_(pool), checked_(checked), site_(site) {}

  absl::Status Load() override {
    if (simulator_ != nullptr) return absl::OkStatus();
    if (!chip_->profiler.fits()) return DoesNotFit(profile());
    ABSL_ASSIGN_OR_RETURN(
        simulator_,
        Simulator::Load(chip_->program, chip_->target, pool_, checked_, site_));
    // The tiles have the weights now.
    if (chip_.use_count() == 1 && site_.shared == nullptr)
      chip_->program.initial_values.clear();
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs,
                                          Fabric* fabric) override {
    ABSL_RETURN_IF_ERROR(Load());
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                          simulator_->Run(inputs, fabric));
    step_runs_ = simulator_->step_runs();
    return outputs;
  }

  std::unique_ptr<Device> Replicate() const override {
    return SimulateChip(chip_, pool_, checked_, site_);
  }

  void Undo() override { simulator_->Undo(); }

  absl::Status WriteState(int64_t index, const Tensor& value) override {
    ABSL_RETURN_IF_ERROR(Load());
    simulator_->WriteState(index, value);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> ReadState(int64_t index) override {
    ABSL_RETURN_IF_ERROR(Load());
    return simulator_->ReadState(index);
  }

  Profile profile() const override { return chip_->ProfileOf(step_runs_); }

  StepRuns step_runs() const override { return {step_runs_}; }

 private:
  std::shared_ptr<ChipProgram> chip_;
  ThreadPool& pool_;
  bool checked_;
  ChipSite site_;

  std::unique_ptr<Simulator> simulator_;
  std::vector<int64_t> step_runs_;  // Of the last run that ended.
};

}  // namespace

std::unique_ptr<Device> SimulateChip(std::shared_ptr<ChipProgram> chip,
                                     ThreadPool& pool, bool checked,
                                     ChipSite site) {
  return std::make_unique<SimulatedDevice>(std::move(chip), pool, checked,
                                           site);
}

}  // namespace tilewright
