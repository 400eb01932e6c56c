// The interface through which a chip talks to other chips: all-to-alls between
// replicas, and channels between pipeline stages. It only moves bytes.

#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "support/status.h"

namespace tilewright {

// Divides the replicas into groups of `count` that lie `stride` apart.
struct Peers {
  // Where a replica stands in its group, and who stands at another position.
  int64_t PositionOf(int64_t replica) const { return replica / stride % count; }
  int64_t At(int64_t position, int64_t replica) const {
    return replica + (position - PositionOf(replica)) * stride;
  }

  int64_t count = 1;
  int64_t stride = 1;
};

// Calls may wait for other chips. If one of those fails, they give an error.
class Fabric {
 public:
  virtual ~Fabric() = default;

  // Swaps data among peers in one pipeline stage. Slice i of `received` comes
  // from peer i. `sent` has a slice for each peer, or one that all get.
  virtual absl::Status AllToAll(int64_t stage, Peers peers,
                                absl::Span<const std::byte> sent,
                                absl::Span<std::byte> received) = 0;

  // Reports that this replica has failed, waking blocked calls on all replicas.
  virtual void Abort() {}

  // Send and receive between the pipeline stages of one replica. A channel
  // keeps its messages in order.
  virtual absl::Status Put(int64_t /*channel*/, absl::Span<const std::byte>) {
    return absl::InternalError("the chip is no stage of a pipeline");
  }
  virtual absl::Status Get(int64_t /*channel*/, absl::Span<std::byte>) {
    return absl::InternalError("the chip is no stage of a pipeline");
  }
};

}  // namespace tilewright
