// Decides whether to set tiles or memory aside so that transfers overlap with
// compute, and how much. What is set aside does no other work, and a staged
// transfer takes one more exchange, so it pays only where transfers are long.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backend/package.h"
#include "ir/graph.h"
#include "lowering/transfers/staging.h"  // IWYU pragma: export

namespace tilewright {

// Rough cycles of one run, with nothing overlapped.
struct Workload {
  struct Transfer {
    TensorType type;
    double times = 1;
    double cycles = 0;  // For all those times.
  };

  double compute = 0;
  std::vector<Transfer> host;
  std::vector<Transfer> messages;  // Between stages.
  std::vector<Transfer> collectives;
  std::vector<Transfer> remote;
  // Of loops over slices, which will be cut to suit the space.
  double slice_bytes = 0;
  double slice_cycles = 0;
  // The most cycles of streaming that have compute in their own basic block.
  double remote_beside_compute = 0;
};

// It knows of no remote memory yet. `overlaps_runs` is as in LowerOptions.
Workload WorkloadOf(const Graph& graph, const Target& target,
                    bool overlaps_runs);

// Replaces the guess of the compute by a program's own, and adds its streaming.
void Measure(const ChipProgram& chip, const Profile& profile,
             Workload& workload);

// The space of so many I/O tiles.
TransferSpace SpaceOf(const Target& target, int64_t io_tiles);

// Returns the space that promises most runs a second, among those that are
// `allowed`. It is none unless that saves a share of `least_gain`.
TransferSpace ChooseSpace(const Target& target, const Workload& workload,
                          double least_gain,
                          absl::FunctionRef<bool(TransferSpace)> allowed);

}  // namespace tilewright
