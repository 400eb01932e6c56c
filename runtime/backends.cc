#include "runtime/backends.h"

#include <algorithm>
#include <utility>

#include "backend/host/host_backend.h"
#include "runtime/compiler.h"
#include "runtime/pipeline.h"
#include "runtime/stages/pipelined.h"

namespace tilewright {
namespace {

class SimulatorBackend : public Backend {
 public:
  explicit SimulatorBackend(const Options& options) : compiler_(options) {}

  absl::Status Supports(const Op& op) const override { return CanLower(op); }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(const Graph& graph,
                                                      int64_t state) override {
    ABSL_ASSIGN_OR_RETURN(CompiledStages compiled,
                          compiler_.Compile(graph, state));
    return MakeExecutable(std::move(compiled), compiler_.options(),
                          compiler_.pool());
  }

 private:
  Compiler compiler_;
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
