#include "runtime/backends.h"

#include <algorithm>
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

  Profile profile() const override {
    Profile profile = compiled_->profiler.ProfileOf(step_runs_);
    profile.mutable_warnings()->Assign(compiled_->lowered.warnings.begin(),
                                       compiled_->lowered.warnings.end());
    profile.mutable_decisions()->Assign(compiled_->decisions.begin(),
                                        compiled_->decisions.end());
    if (step_runs_.empty())
      profile.mutable_warnings()->Add(compiled_->assumptions.begin(),
                                      compiled_->assumptions.end());
    return profile;
  }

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
        const Graph optimised,
        RunPasses(graph, PassesFor(graph, options_, state), options_.dump_ir));
    ABSL_ASSIGN_OR_RETURN(auto compiled,
                          LowerGraph(optimised, options_, pool_, state));
    return std::make_unique<SimulatedExecutable>(std::move(compiled), options_,
                                                 pool_);
  }

 private:
  Options options_;
  ThreadPool pool_;
  std::string dump_root_ = options_.dump_ir;
  int64_t graphs_ = 0;
};

// The host backend, on the graph that has the device's types.
class HostBackendWithPrecision : public Backend {
 public:
  explicit HostBackendWithPrecision(Options options)
      : options_(std::move(options)) {}

  absl::Status Supports(const Op& op) const override {
    return host_->Supports(op);
  }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(const Graph& graph,
                                                      int64_t state) override {
    // What falls back from the device keeps the model's types there too.
    if (std::ranges::any_of(graph.ops(),
                            [](const Op& op) { return !CanLower(op).ok(); }))
      return host_->Compile(graph, state);
    std::vector<Pass> passes = PassesFor(graph, options_, state);
    if (!options_.narrows())
      std::erase_if(passes,
                    [](const Pass& one) { return one.name != "widen"; });
    ABSL_ASSIGN_OR_RETURN(const Graph typed, RunPasses(graph, passes));
    return host_->Compile(typed, state);
  }

 private:
  Options options_;
  std::unique_ptr<Backend> host_ = MakeHostBackend();
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(const Options& options) {
  if (options.backend == BackendKind::kSimulator)
    return std::make_unique<SimulatorBackend>(options);
  if (!options.precision) return MakeHostBackend();
  return std::make_unique<HostBackendWithPrecision>(options);
}

}  // namespace tilewright
