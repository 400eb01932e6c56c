// From a graph as imported to the programs of its chips.

#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/pipeline.h"
#include "runtime/stages/compile_stages.h"

namespace tilewright {

// Where the IR of a session's first, second and later graph is dumped, so that
// none overwrites another's.
std::string DumpFolder(const Options& options, int64_t graph);

// It must outlive what it compiles.
class Compiler {
 public:
  explicit Compiler(Options options)
      : options_(std::move(options)), pool_(options_.threads) {}

  // `state` and `is_part` are as for Backend::Compile. The result may not fit.
  absl::StatusOr<CompiledStages> Compile(const Graph& graph, int64_t state,
                                         bool is_part = false) {
    return Finish(graph, PassesFor(graph, options_, state), state, is_part);
  }
  // The same for a graph that has been through all but these passes.
  absl::StatusOr<CompiledStages> Finish(const Graph& graph,
                                        absl::Span<const Pass> passes,
                                        int64_t state, bool is_part);

  const Options& options() const { return options_; }
  ThreadPool& pool() { return pool_; }

 private:
  const Options options_;
  ThreadPool pool_;
  int64_t graphs_ = 0;
  std::shared_ptr<PlanCache> plans_ = std::make_shared<PlanCache>();
};

}  // namespace tilewright
