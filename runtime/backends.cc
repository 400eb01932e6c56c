#include "runtime/backends.h"

#include <algorithm>
#include <utility>

#include "backend/host/host_backend.h"
#include "runtime/fit.h"
#include "runtime/pipeline.h"
#include "runtime/simulated.h"
#include "runtime/stages/pipelined.h"

namespace tilewright {
namespace {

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
    const Phase phase(options_.on_phase, "Optimising the graph");
    ABSL_ASSIGN_OR_RETURN(
        const Graph optimised,
        RunPasses(graph, PassesFor(graph, options_, state), options_.dump_ir));
    const LowerOptions how{.state = state, .plan_cache = &plans_};
    ABSL_ASSIGN_OR_RETURN(const int64_t stages, StageCount(options_));
    if (stages > 1) {
      ABSL_ASSIGN_OR_RETURN(CompiledStages compiled,
                            CompileStages(optimised, options_, how, pool_));
      return MakePipelined(std::move(compiled), options_, pool_);
    }
    ABSL_ASSIGN_OR_RETURN(auto compiled,
                          LowerGraph(optimised, options_, how, pool_));
    return MakeSimulated(std::move(compiled), options_, pool_);
  }

 private:
  Options options_;
  ThreadPool pool_;
  std::string dump_root_ = options_.dump_ir;
  int64_t graphs_ = 0;
  PlanCache plans_;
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
