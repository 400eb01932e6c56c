#include "runtime/backend.h"

#include <utility>

#include "backend/host/host_device.h"
#include "simulator/system/pipeline.h"

namespace tilewright {

absl::Status Backend::Supports(const Op& op) const {
  return is_host() ? absl::OkStatus() : CanLower(op);
}

absl::StatusOr<Backend::DeviceMaker> Backend::Prepare(const Module& module) {
  if (is_host()) {
    ABSL_ASSIGN_OR_RETURN(Graph typed, compiler_.TypeForHost(module));
    return [typed = std::move(typed)] { return MakeHostDevice(typed); };
  }
  ABSL_ASSIGN_OR_RETURN(Package package, compiler_.Compile(module));
  return [this, package = std::move(package)] {
    return Simulate(package, compiler_.pool(), compiler_.options().checked);
  };
}

}  // namespace tilewright
