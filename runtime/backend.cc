#include "runtime/backend.h"

#include <utility>

#include "backend/host/host_device.h"
#include "simulator/system/pipeline.h"

namespace tilewright {

absl::Status Backend::Supports(const Op& op) const {
  return is_host() ? absl::OkStatus() : CanLower(op);
}

absl::StatusOr<std::unique_ptr<Device>> Backend::Compile(const Graph& graph,
                                                         int64_t state,
                                                         bool is_part) {
  if (is_host()) {
    ABSL_ASSIGN_OR_RETURN(Graph typed, compiler_.TypeForHost(graph, state));
    return MakeHostDevice(std::move(typed), state);
  }
  ABSL_ASSIGN_OR_RETURN(Package package,
                        compiler_.Compile(graph, state, is_part));
  return Simulate(std::move(package), compiler_.pool(),
                  compiler_.options().checked);
}

}  // namespace tilewright
