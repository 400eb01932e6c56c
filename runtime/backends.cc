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
                                                      int64_t state,
                                                      bool is_part) override {
    ABSL_ASSIGN_OR_RETURN(CompiledStages compiled,
                          compiler_.Compile(graph, state, is_part));
    return MakeExecutable(std::move(compiled), compiler_.options(),
                          compiler_.pool());
  }

 private:
  Compiler compiler_;
};

// The host backend. With a precision, it takes the graph that has the device's
// types.
class HostBackendWithOptions : public Backend {
 public:
  explicit HostBackendWithOptions(Options options)
      : options_(std::move(options)) {}

  absl::Status Supports(const Op& op) const override {
    return host_->Supports(op);
  }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(const Graph& graph,
                                                      int64_t state,
                                                      bool is_part) override {
    // What falls back from the device keeps the model's types there too.
    std::vector<Pass> passes;
    if (options_.precision &&
        std::ranges::all_of(graph.ops(),
                            [](const Op& op) { return CanLower(op).ok(); }))
      passes = PassesFor(graph, options_, state);
    if (!options_.narrows())
      std::erase_if(passes,
                    [](const Pass& one) { return one.name != "widen"; });
    ABSL_ASSIGN_OR_RETURN(
        const Graph typed,
        RunPasses(graph, passes, DumpFolder(options_, ++graphs_)));
    return host_->Compile(typed, state, is_part);
  }

 private:
  Options options_;
  int64_t graphs_ = 0;
  std::unique_ptr<Backend> host_ = MakeHostBackend();
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(const Options& options) {
  if (options.backend == BackendKind::kSimulator)
    return std::make_unique<SimulatorBackend>(options);
  return std::make_unique<HostBackendWithOptions>(options);
}

}  // namespace tilewright
