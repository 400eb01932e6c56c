// Holds the training state, in whichever compiled step last ran.

#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "runtime/options.h"
#include "runtime/training/step_graph.h"

namespace tilewright {

struct CompiledStep {
  StepGraph step;
  std::unique_ptr<Executable> executable;
  double compile_seconds = 0;
  std::vector<std::string> warnings;

  Profile profile() const;
};

class TrainingDevice {
 public:
  // `setup` must outlive the device.
  TrainingDevice(const TrainingSetup& setup, const Options& options);

  // Finds or compiles the step. The result lasts until the next call.
  absl::StatusOr<CompiledStep*> Compile(const StepShapes& shapes);
  // Loads a step, and moves the state there.
  absl::Status Activate(CompiledStep& step);
  // Null before the first Activate.
  const CompiledStep* active() const { return active_; }
  int64_t compilations() const { return compilations_; }

  absl::StatusOr<Tensor> Read(int64_t index);
  absl::Status Write(int64_t index, const Tensor& value);

 private:
  const TrainingSetup& setup_;
  PlanOptions planning_;
  std::unique_ptr<Backend> backend_;
  std::list<CompiledStep> steps_;
  CompiledStep* active_ = nullptr;
  std::vector<Tensor> waiting_;  // The state, until there is an active step.
  int64_t compilations_ = 0;
};

}  // namespace tilewright
