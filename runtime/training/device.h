// Holds the training state, in whichever compiled step last ran, on every
// replica.

#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "absl/crc/crc32c.h"
#include "backend/device.h"
#include "compiler/training/step_graph.h"
#include "runtime/backend.h"
#include "runtime/options.h"
#include "runtime/replicas/replica_set.h"

namespace tilewright {

struct CompiledStep {
  StepGraph step;
  Backend::DeviceMaker make_device;
  ReplicaSet replicas;  // Loaded only while the step is active.
  double compile_seconds = 0;
  std::vector<std::string> warnings;
  int64_t variable_bytes = 0;  // On one replica.

  // `setup` is the one that it was compiled from.
  Profile profile(const TrainingSetup& setup) const;
};

class TrainingDevice {
 public:
  // `setup` and `hosts` must outlive the device. `options` are one replica's.
  TrainingDevice(const TrainingSetup& setup, const Options& options,
                 Hosts& hosts);

  // Reads the first values of the state. An estimate can do without.
  absl::Status Initialise();

  // Finds or compiles the step. The result lasts until the next call.
  absl::StatusOr<CompiledStep*> Compile(const StepShapes& shapes);
  // Moves the state to this step. The last one is unloaded first, so that only
  // one step holds weights.
  absl::Status Activate(CompiledStep& step);
  // Null before the first Activate, and after one that failed to load.
  const CompiledStep* active() const { return active_; }
  int64_t compilations() const { return compilations_; }

  // Makes sure that every process is about to take this step, from the same
  // state.
  absl::Status Agree(const CompiledStep& step);

  // Of whole tensors, however the replicas hold them.
  absl::StatusOr<Tensor> Read(int64_t index);
  absl::Status Write(int64_t index, const Tensor& value);

 private:
  absl::Status WriteTo(CompiledStep& step, int64_t index,
                       const Tensor& value) const;
  void Remember(std::string_view bytes);

  const TrainingSetup& setup_;
  Hosts& hosts_;
  std::vector<NamedType> state_;
  // Of the set-up and of all that has been written, if there are other hosts.
  absl::crc32c_t history_{0};
  PlanOptions planning_;
  Backend backend_;
  std::list<CompiledStep> steps_;
  CompiledStep* active_ = nullptr;
  std::vector<Tensor> waiting_;  // The state, while no step is active.
  int64_t compilations_ = 0;
};

}  // namespace tilewright
