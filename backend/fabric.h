// The interface through which a chip talks to other chips: all-to-alls between
// replicas, and channels between pipeline stages. It only moves bytes.

#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "support/status.h"

namespace tilewright {

// Calls may wait for other chips. If one of those fails, they give an error.
class Fabric {
 public:
  virtual ~Fabric() = default;

  // Swaps data among the replicas of one pipeline stage. Both spans have a
  // slice for each replica, and slice i goes to replica i and comes from it.
  virtual absl::Status AllToAll(int64_t stage, absl::Span<const std::byte> sent,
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
