// The compiler's entry point: from a graph as imported to a package, through
// the passes, the cache, pipeline stages, fitting and the lowering.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "compiler/option_checks.h"  // IWYU pragma: export
#include "compiler/passes.h"         // IWYU pragma: export
#include "compiler/stages.h"         // IWYU pragma: export

namespace tilewright {

// It keeps threads and plans from one graph to the next.
class Compiler {
 public:
  explicit Compiler(Options options)
      : options_(std::move(options)), pool_(options_.threads) {}

  // The first `state` inputs stay on the device, and each run replaces them
  // with the first `state` outputs. `is_part` marks one segment of several,
  // which takes only the chips that it can use. Not fitting is no error: the
  // package's profile says so, and a device refuses to load it.
  absl::StatusOr<Package> Compile(const Graph& graph, int64_t state,
                                  bool is_part = false) {
    return Finish(graph, PassesFor(graph, options_, state), state, is_part);
  }
  // The same for a graph that has been through all but these passes.
  absl::StatusOr<Package> Finish(const Graph& graph,
                                 absl::Span<const Pass> passes, int64_t state,
                                 bool is_part);

  // The graph for the host to evaluate: as it is or, given a precision, with
  // the types that the chip would use.
  absl::StatusOr<Graph> TypeForHost(const Graph& graph, int64_t state);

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

}  // namespace tilewright
