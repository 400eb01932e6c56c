// What the runtime needs of anything that can run a graph.

#pragma once

#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "backend/fabric.h"
#include "backend/profile.pb.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

class Executable {
 public:
  virtual ~Executable() = default;

  // Makes the device ready, if it isn't yet. Run does so too.
  virtual absl::Status Load() { return absl::OkStatus(); }

  // Takes and gives all but the state, in the graph's order. A run that fails
  // leaves the state as it was. One call at a time. `fabric` joins it to the
  // other replicas, which run meanwhile.
  virtual absl::StatusOr<std::vector<Tensor>> Run(
      absl::Span<const Tensor> inputs, Fabric* fabric = nullptr) = 0;

  // The same program on a device of its own. It must be called before Load.
  virtual std::unique_ptr<Executable> Replicate() const = 0;

  // Gives the state back the values that it had before the last run.
  virtual void Undo() = 0;

  // State must be written before the first run.
  virtual absl::Status WriteState(int64_t index, const Tensor& value) = 0;
  virtual absl::StatusOr<Tensor> ReadState(int64_t index) = 0;

  // Of the last run or, before any, an estimate.
  virtual Profile profile() const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // An error says why not.
  virtual absl::Status Supports(const Op& op) const = 0;

  // The first `state` inputs stay on the device, and each run replaces them
  // with the first `state` outputs.
  //
  // A graph that doesn't fit compiles all the same: its profile says so, and it
  // refuses to load.
  //
  // One segment of several `is_part`, and takes only the chips that it can use.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Compile(
      const Graph& graph, int64_t state, bool is_part) = 0;
};

}  // namespace tilewright
