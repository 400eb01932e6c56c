// The links from one chip to the others. They move bytes and compute nothing.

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

  // Among the replicas of one pipeline stage. Both spans have a slice for each
  // replica, and slice i goes to replica i and comes from it.
  virtual absl::Status AllToAll(int64_t stage, absl::Span<const std::byte> sent,
                                absl::Span<std::byte> received) = 0;

  // Releases every call that waits, on any replica, since this one has failed.
  virtual void Abort() {}

  // Between the stages of one replica. A channel keeps its messages in order.
  virtual absl::Status Put(int64_t /*channel*/, absl::Span<const std::byte>) {
    return absl::InternalError("the chip is no stage of a pipeline");
  }
  virtual absl::Status Get(int64_t /*channel*/, absl::Span<std::byte>) {
    return absl::InternalError("the chip is no stage of a pipeline");
  }
};

}  // namespace tilewright
