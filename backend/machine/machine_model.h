// What it costs to move data on a target: within a tile, between tiles, and to
// the host, remote memory and other chips. The planner, the fitter and the
// clock all ask here, so that they can differ only in the bytes that they
// expect to move. cycle_model.h does the same for computing.

#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/target.h"
#include "support/arithmetic.h"

namespace tilewright {

// How bytes reach a tile, or leave it.
enum class CopyPath : uint8_t {
  kLocal,     // From the tile's own memory. Padding counts too.
  kExchange,  // From or to another tile, the host or remote memory.
  kPaired,    // A multicast that tiles 2k and 2k + 1 both receive.
};

// One tile's part in the exchanges of a step. T is int64_t for a real step, and
// double for the mean of several in an estimate.
template <typename T>
struct TileLoad {
  T send = 0;  // All three are cycles.
  T receive = 0;
  T local = 0;
};

// All that one step moves.
struct StepTraffic {
  int64_t busiest_tile = 0;  // The most cycles of any tile's TileLoad.
  bool crosses_tiles = false;
  int64_t hops = 0;  // On a grid, the longest route there and back.
  int64_t host_bytes = 0;
  int64_t remote_bytes = 0;
};

struct TransferCycles {
  int64_t sync = 0;
  int64_t exchange = 0;
  int64_t host = 0;    // Remote memory is behind the host link too.
  int64_t remote = 0;  // That part of `host`.
};

// A view of a target, which must outlive it.
class MachineModel {
 public:
  explicit MachineModel(const Target& target);

  // Whether the tiles lie on a mesh or a torus, so that distance matters.
  bool has_grid() const { return columns_ > 0; }
  // Whether tiles can receive the next step's operands while they compute.
  bool OverlapsExchange() const;
  // Whether remote memory is the usual home of weights.
  bool StreamsWeights() const;
  int64_t columns() const { return columns_; }
  // The first tile from `tile` on at which work that multicasts should start:
  // an even one, so that neighbours are paired, or the first of a grid's row.
  int64_t StartAfter(int64_t tile) const;

  int64_t BytesPerCycle(CopyPath path) const {
    return path == CopyPath::kLocal ? target_.load_bytes_per_cycle()
           : path == CopyPath::kExchange || has_grid()
               ? target_.exchange_bytes_per_cycle()
               : target_.paired_exchange_bytes_per_cycle();
  }
  int64_t MostBytesPerCycle() const;

  // Each contiguous run of a copy takes whole cycles. At 4 bytes a cycle, a run
  // of one f16 takes as long as a run of two.
  int64_t RunCycles(int64_t bytes, CopyPath path = CopyPath::kExchange) const {
    return CeilDiv(bytes, BytesPerCycle(path));
  }

  // The same for `count` runs, which a transposer moves as one.
  int64_t RunsCycles(int64_t count, int64_t bytes, CopyPath path) const {
    return has_transposer() ? RunCycles(count * bytes, path)
                            : count * RunCycles(bytes, path);
  }
  bool has_transposer() const { return target_.has_transposer(); }
  // Adds the gaps between messages to the cycles of runs between tiles.
  template <typename T>
  T WithGaps(T cycles) const {
    return static_cast<T>(static_cast<double>(cycles) * stretch_);
  }
  // A tile sends while it receives, but makes its local copies apart.
  template <typename T>
  T CyclesOf(const TileLoad<T>& load) const {
    return WithGaps(std::max(load.send, load.receive)) + load.local;
  }

  int64_t SyncCycles() const { return target_.sync_cycles(); }
  // What an exchange takes before its first bytes have landed.
  int64_t SetupCycles(int64_t hops) const {
    return target_.exchange_setup_cycles() +
           hops * target_.network().hop_cycles();
  }
  int64_t SetupCycles() const { return SetupCycles(usual_hops_); }
  // How many times as long as its busiest tile an exchange takes on a grid, if
  // every tile trades with others far away.
  double Crowding() const { return crowding_; }
  // A whole step between tiles, whose busiest tile receives a run of `bytes`.
  int64_t ExchangeCycles(int64_t bytes = 0) const {
    return SyncCycles() + SetupCycles() +
           WithGaps(static_cast<int64_t>(static_cast<double>(RunCycles(bytes)) *
                                         crowding_));
  }
  TransferCycles CyclesOf(const StepTraffic& step) const;

  double HostCycles(double bytes) const {
    return bytes / target_.host_bytes_per_second() * target_.clock_hz();
  }

  // A transfer from or to remote memory takes the sum of these two.
  int64_t RemoteLatency() const {
    return target_.remote_latency_cycles() + (has_grid() ? SetupCycles() : 0);
  }
  double RemoteCycles(double bytes) const {
    return bytes / remote_bytes_per_second_ * target_.clock_hz();
  }

  // A message keeps each link of its route busy for LinkCycles, and arrives
  // LinkLatency after that.
  int64_t LinkCycles(int64_t bytes) const;
  int64_t LinkLatency(int64_t hops, int64_t bytes) const;
  // What an all-to-all among so many chips adds to that latency.
  int64_t CollectiveLatency(int64_t peers) const {
    return CyclesIn(static_cast<double>(peers - 1) *
                    target_.links().peer_seconds());
  }
  double LinkCyclesPerByte() const {
    return target_.clock_hz() / LinkBytesPerSecond();
  }

 private:
  int64_t CyclesIn(double seconds) const;
  double LinkBytesPerSecond() const;

  const Target& target_;
  double stretch_;
  double remote_bytes_per_second_;
  int64_t columns_ = 0;  // Of tiles, on a grid.
  int64_t usual_hops_ = 0;
  double crowding_ = 1;
};

}  // namespace tilewright
