// The compiler's entry point: from a module as imported to a package, through
// the passes, the cache, pipeline stages, fitting and the lowering.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "compiler/option_checks.h"  // IWYU pragma: export
#include "compiler/passes.h"         // IWYU pragma: export
#include "compiler/stages.h"         // IWYU pragma: export
#include "ir/module.h"               // IWYU pragma: export

namespace tilewright {

// Whether the chip can run all of a graph. If not, the host runs it, in the
// model's own types.
bool RunsOnChip(const Graph& graph);

// It keeps threads and plans from one graph to the next.
class Compiler {
 public:
  explicit Compiler(Options options)
      : options_(std::move(options)), pool_(options_.threads) {}

  // Not fitting is no error: the package's profile says so, and a device
  // refuses to load it.
  absl::StatusOr<Package> Compile(const Module& module) {
    return Finish(module, PassesFor(module.graph, options_, module.peaks));
  }
  // The same for a module that has been through all but these passes.
  absl::StatusOr<Package> Finish(const Module& module,
                                 absl::Span<const Pass> passes);

  // The graph for the host to evaluate: as it is or, given a precision or
  // packed weights, with the types that the chip would use.
  absl::StatusOr<Graph> TypeForHost(const Module& module);

  const Options& options() const { return options_; }
  ThreadPool& pool() { return pool_; }

 private:
  // Each graph after the first is dumped to a folder of its own.
  std::string NextDumpFolder();

  const Options options_;
  ThreadPool pool_;
  int64_t graphs_ = 0;
  std::shared_ptr<PlanCache> plans_ = std::make_shared<PlanCache>();
};

inline absl::StatusOr<Package> Compile(const Module& module, Options options) {
  return Compiler(std::move(options)).Compile(module);
}

}  // namespace tilewright
