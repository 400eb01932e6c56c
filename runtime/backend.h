// Turns graphs into devices of the kind that the options ask for: it compiles a
// package and loads it on the simulator, or hands the graph to the host.

#pragma once

#include <functional>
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

  // Makes a device, as often as it is called. Until a device is loaded it takes
  // no memory for the weights.
  using DeviceMaker = std::function<std::unique_ptr<Device>()>;
  absl::StatusOr<DeviceMaker> Prepare(const Module& module);

  absl::StatusOr<std::unique_ptr<Device>> Compile(const Module& module) {
    ABSL_ASSIGN_OR_RETURN(const DeviceMaker make, Prepare(module));
    return make();
  }

 private:
  bool is_host() const {
    return compiler_.options().backend == BackendKind::kHost;
  }

  Compiler compiler_;
};

}  // namespace tilewright
