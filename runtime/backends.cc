#include "runtime/backends.h"

#include <utility>

#include "backend/host/host_backend.h"
#include "runtime/misfit.h"
#include "runtime/pipeline.h"
#include "simulator/profiler.h"
#include "simulator/simulator.h"

namespace tilewright {
namespace {

class SimulatedExecutable : public Executable {
 public:
  SimulatedExecutable(std::unique_ptr<Compiled> compiled,
                      const Options& options, ThreadPool& pool)
      : compiled_(std::move(compiled)), options_(options), pool_(pool) {}

  absl::Status Load() override {
    if (simulator_ != nullptr) return absl::OkStatus();
    if (!compiled_->profiler.fits()) return DoesNotFit(profile());
    ABSL_ASSIGN_OR_RETURN(
        simulator_, Simulator::Load(compiled_->lowered.program, options_.target,
                                    pool_, options_.checked));
    // The tiles have the weights now.
    compiled_->lowered.program.initial_values.clear();
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> Run(
      absl::Span<const Tensor> inputs) override {
    ABSL_RETURN_IF_ERROR(Load());
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, simulator_->Run(inputs));
    step_runs_ = simulator_->step_runs();
    return outputs;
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
  std::unique_ptr<Compiled> compiled_;
  const Options& options_;
  ThreadPool& pool_;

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
    // Later segments and shapes must not overwrite the first one's dumps.
    if (++graphs_ > 1 && !dump_root_.empty())
      options_.dump_ir = absl::StrCat(dump_root_, "/graph", graphs_);
    ABSL_ASSIGN_OR_RETURN(
        auto compiled,
        CompileGraph(graph, options_, {.state = state, .plan_cache = &plans_},
                     pool_));
    return std::make_unique<SimulatedExecutable>(std::move(compiled), options_,
                                                 pool_);
  }

 private:
  Options options_;
  ThreadPool pool_;
  std::string dump_root_ = options_.dump_ir;
  int64_t graphs_ = 0;
  PlanCache plans_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(const Options& options) {
  if (options.backend == BackendKind::kHost) return MakeHostBackend();
  return std::make_unique<SimulatorBackend>(options);
}

}  // namespace tilewright
