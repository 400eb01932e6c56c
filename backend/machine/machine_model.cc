#include "backend/machine/machine_model.h"

#include <cmath>

namespace tilewright {

int64_t MachineModel::CyclesIn(double seconds) const {
  return static_cast<int64_t>(std::ceil(seconds * target_.clock_hz()));
}

int64_t MachineModel::MostBytesPerCycle() const {
  return std::max({BytesPerCycle(CopyPath::kLocal),
                   BytesPerCycle(CopyPath::kExchange),
                   BytesPerCycle(CopyPath::kPaired)});
}

TransferCycles MachineModel::CyclesOf(const StepTraffic& step) const {
  TransferCycles cycles;
  if (step.crosses_tiles || step.host_bytes + step.remote_bytes > 0)
    cycles.sync = SyncCycles();
  if (step.remote_bytes > 0) {
    cycles.remote = RemoteLatency() +
                    static_cast<int64_t>(std::ceil(
                        RemoteCycles(static_cast<double>(step.remote_bytes))));
  }
  cycles.host = cycles.remote + CyclesIn(static_cast<double>(step.host_bytes) /
                                         target_.host_bytes_per_second());
  // The tiles move a stream's bytes while the link does, so only more counts.
  cycles.exchange = std::max<int64_t>(0, step.busiest_tile - cycles.host);
  if (step.crosses_tiles) cycles.exchange += target_.exchange_setup_cycles();
  return cycles;
}

int64_t MachineModel::LinkCycles(int64_t bytes) const {
  return CyclesIn(static_cast<double>(bytes) / target_.link_bytes_per_second());
}

int64_t MachineModel::LinkLatency(int64_t hops) const {
  return CyclesIn(static_cast<double>(hops) * target_.link_latency_seconds());
}

}  // namespace tilewright
