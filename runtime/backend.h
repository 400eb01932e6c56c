// Turns graphs into devices of the kind that the options ask for: it compiles a
// package and loads it on the simulator, or hands the graph to the host.

#pragma once

#include <memory>

#include "backend/device.h"     // IWYU pragma: export
#include "compiler/compiler.h"  // IWYU pragma: export

namespace tilewright {

// It must outlive its devices, which use its threads.
class Backend {
 public:
  explicit Backend(const Options& options) : compiler_(options) {}

  // An error says why the device can't run `op`.
  absl::Status Supports(const Op& op) const;

  // The arguments are as for Compiler::Compile.
  absl::StatusOr<std::unique_ptr<Device>> Compile(const Graph& graph,
                                                  int64_t state, bool is_part);

 private:
  bool is_host() const {
    return compiler_.options().backend == BackendKind::kHost;
  }

  Compiler compiler_;
};

}  // namespace tilewright
