#include "runtime/simulated.h"

#include <utility>

#include "runtime/misfit.h"
#include "simulator/simulator.h"

namespace tilewright {
namespace {

class SimulatedExecutable : public Executable {
 public:
  SimulatedExecutable(std::shared_ptr<Compiled> compiled,
                      const Options& options, ThreadPool& pool)
      : compiled_(std::move(compiled)), options_(options), pool_(pool) {}

  absl::Status Load() override {
    if (simulator_ != nullptr) return absl::OkStatus();
    if (!compiled_->profiler.fits()) return DoesNotFit(profile());
    ABSL_ASSIGN_OR_RETURN(
        simulator_, Simulator::Load(compiled_->lowered.program, options_.target,
                                    pool_, options_.checked));
    // The tiles have the weights now.
    if (compiled_.use_count() == 1)
      compiled_->lowered.program.initial_values.clear();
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

  std::unique_ptr<Executable> Replicate() const override {
    return MakeSimulated(compiled_, options_, pool_);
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

  Profile profile() const override { return compiled_->ProfileOf(step_runs_); }

 private:
  std::shared_ptr<Compiled> compiled_;
  const Options& options_;
  ThreadPool& pool_;

  std::unique_ptr<Simulator> simulator_;
  std::vector<int64_t> step_runs_;  // Of the last run that ended.
};

}  // namespace

std::unique_ptr<Executable> MakeSimulated(std::shared_ptr<Compiled> compiled,
                                          const Options& options,
                                          ThreadPool& pool) {
  return std::make_unique<SimulatedExecutable>(std::move(compiled), options,
                                               pool);
}

}  // namespace tilewright
