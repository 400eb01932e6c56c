// A loaded model that the runtime can run: simulated chips with a package, or
// the host with a graph. Its state is the tensors that stay on it between runs,
// such as weights in training.

#pragma once

#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "backend/fabric.h"
#include "backend/profile.pb.h"
#include "ir/tensor.h"
#include "support/status.h"

namespace tilewright {

// For each stage, how often each step of its program runs.
using StepRuns = std::vector<std::vector<int64_t>>;

class Device {
 public:
  virtual ~Device() = default;

  // Makes the device ready, if it isn't yet. Run does so too. A package that
  // doesn't fit gives the error of backend/misfit.h.
  virtual absl::Status Load() { return absl::OkStatus(); }

  // Takes and gives all but the state, in the model's order. A run that fails
  // leaves the state as it was. One call at a time. `fabric` joins it to the
  // other replicas, which run meanwhile.
  virtual absl::StatusOr<std::vector<Tensor>> Run(
      absl::Span<const Tensor> inputs, Fabric* fabric = nullptr) = 0;

  // The same program on a device of its own. It must be called before Load.
  virtual std::unique_ptr<Device> Replicate() const = 0;

  // Gives the state back the values that it had before the last run.
  virtual void Undo() = 0;

  // State must be written before the first run.
  virtual absl::Status WriteState(int64_t index, const Tensor& value) = 0;
  virtual absl::StatusOr<Tensor> ReadState(int64_t index) = 0;

  // Of the last run or, before any, an estimate.
  virtual Profile profile() const = 0;

  // Of the last run. The host has no steps.
  virtual StepRuns step_runs() const { return {}; }
};

}  // namespace tilewright
