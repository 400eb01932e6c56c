#include "backend/machine/machine_model.h"

#include <cmath>

#include "backend/grid.h"

namespace tilewright {

MachineModel::MachineModel(const Target& target)
    : target_(target),
      stretch_(target.has_exchange_efficiency()
                   ? 1 / target.exchange_efficiency()
                   : 1),
      remote_bytes_per_second_(target.remote_bytes_per_second() *
                               target.memory().efficiency()) {
  if (!HasGrid(target)) return;
  const Target::Network& network = target.network();
  columns_ = TileColumns(target);
  const int64_t rows = CeilDiv(target.tiles(), columns_);
  // Once around a torus, and on a mesh to the far corner from the middle.
  usual_hops_ =
      columns_ + network.gap_columns_size() + rows + network.gap_rows_size();
  // The middle link of a line of n tiles carries n / 4 tiles' bytes.
  auto queued = [](int64_t side) {
    return std::max(0.0, static_cast<double>(side) / 4 - 1);
  };
  crowding_ += queued(columns_) + network.blocking() * queued(rows);
}

int64_t MachineModel::StartAfter(int64_t tile) const {
  if (!has_grid()) return RoundUp(tile, 2) % target_.tiles();
  // Taking turns only evens out weights that lie on the tiles.
  if (StreamsWeights() || target_.tiles() % columns_ != 0) return 0;
  return RoundUp(tile, columns_) % target_.tiles();
}

bool MachineModel::OverlapsExchange() const {
  return target_.has_dma() && (target_.control().has_overlaps_exchange()
                                   ? target_.control().overlaps_exchange()
                                   : target_.has_memory());
}

bool MachineModel::StreamsWeights() const {
  return target_.has_memory() && target_.memory().holds_weights();
}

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
  // The chip's own DRAM sends them none during its latency.
  const int64_t waiting =
      target_.has_memory() && cycles.remote > 0 ? RemoteLatency() : 0;
  cycles.exchange =
      std::max<int64_t>(0, step.busiest_tile - (cycles.host - waiting));
  if (step.crosses_tiles) cycles.exchange += SetupCycles(step.hops);
  return cycles;
}

double MachineModel::LinkBytesPerSecond() const {
  const Target::Links& links = target_.links();
  if (links.packet_seconds() == 0) return target_.link_bytes_per_second();
  return std::min(target_.link_bytes_per_second(),
                  static_cast<double>(links.count() * links.packet_bytes()) /
                      links.packet_seconds());
}

int64_t MachineModel::LinkCycles(int64_t bytes) const {
  return CyclesIn(static_cast<double>(bytes) / LinkBytesPerSecond());
}

int64_t MachineModel::LinkLatency(int64_t hops, int64_t bytes) const {
  double each = target_.link_latency_seconds();
  if (target_.has_links()) {
    // At each hop, a whole packet crosses the chip's network and then one link.
    const Target::Links& links = target_.links();
    const int64_t packet = std::min(bytes, links.packet_bytes());
    each +=
        static_cast<double>(packet * links.count()) /
            target_.link_bytes_per_second() +
        WithGaps(static_cast<double>(RunCycles(packet))) / target_.clock_hz();
  }
  return CyclesIn(static_cast<double>(hops) * each);
}

}  // namespace tilewright
