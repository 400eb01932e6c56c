// From a graph as imported to the programs of its chips.

#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/stages/compile_stages.h"

namespace tilewright {

// It must outlive what it compiles.
class Compiler {
 public:
  explicit Compiler(Options options)
      : options_(std::move(options)), pool_(options_.threads) {}

  // `state` is as for Backend::Compile. The result may not fit.
  absl::StatusOr<CompiledStages> Compile(const Graph& graph, int64_t state);

  const Options& options() const { return options_; }
  ThreadPool& pool() { return pool_; }

 private:
  const Options options_;
  ThreadPool pool_;
  int64_t graphs_ = 0;
  std::shared_ptr<PlanCache> plans_ = std::make_shared<PlanCache>();
};

}  // namespace tilewright
