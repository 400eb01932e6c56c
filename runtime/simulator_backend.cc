#include "runtime/simulator_backend.h"

#include <utility>

#include "runtime/misfit.h"
#include "runtime/pipeline.h"
#include "simulator/profiler.h"
#include "simulator/simulator.h"

namespace tilewright {
namespace {

class SimulatedExecutable : public Executable {
 public:
  SimulatedExecutable(Lowered lowered, const Options& options, ThreadPool& pool)
      : lowered_(std::move(lowered)),
        options_(options),
        pool_(pool),
        profiler_(lowered_.program, options.target, pool) {}

  absl::Status Load() override {
    if (simulator_ != nullptr) return absl::OkStatus();
    if (!profiler_.fits()) return DoesNotFit(profile());
    ABSL_ASSIGN_OR_RETURN(
        simulator_, Simulator::Load(lowered_.program, options_.target, pool_,
                                    options_.checked));
    // The tiles have the weights now.
    lowered_.program.initial_values.clear();
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> Run(
      absl::Span<const Tensor> inputs) override {
    ABSL_RETURN_IF_ERROR(Load());
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, simulator_->Run(inputs));
    step_runs_ = simulator_->step_runs();
    return outputs;
  }

  absl::Status WriteState(int64_t index, const Tensor& value) override {
    ABSL_RETURN_IF_ERROR(Load());
    simulator_->WriteState(index, value);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> ReadState(int64_t index) override {
    ABSL_RETURN_IF_ERROR(Load());
    return simulator_->ReadState(index);
  }

  Profile profile() const override {
    Profile profile = profiler_.ProfileOf(step_runs_);
    profile.mutable_warnings()->Assign(lowered_.warnings.begin(),
                                       lowered_.warnings.end());
    return profile;
  }

 private:
  Lowered lowered_;
  const Options& options_;
  ThreadPool& pool_;
  Profiler profiler_;
  std::unique_ptr<Simulator> simulator_;
  std::vector<int64_t> step_runs_;  // Of the last run that ended.
};

class SimulatorBackend : public Backend {
 public:
  explicit SimulatorBackend(const Options& options)
      : options_(options), pool_(options.threads) {}

  absl::Status Supports(const Op& op) const override { return CanLower(op); }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(const Graph& graph,
                                                      int64_t state) override {
    Options options = options_;
    // Later segments and shapes must not overwrite the first one's dumps.
    if (++compiled_ > 1 && !options.dump_ir.empty()) {
      absl::StrAppend(&options.dump_ir, "/graph", compiled_);
    }
    ABSL_ASSIGN_OR_RETURN(Lowered lowered,
                          CompileGraph(graph, options, pool_, state));
    return std::make_unique<SimulatedExecutable>(std::move(lowered), options_,
                                                 pool_);
  }

 private:
  Options options_;
  ThreadPool pool_;
  int64_t compiled_ = 0;
};

}  // namespace

std::unique_ptr<Backend> MakeSimulatorBackend(const Options& options) {
  return std::make_unique<SimulatorBackend>(options);
}

}  // namespace tilewright
