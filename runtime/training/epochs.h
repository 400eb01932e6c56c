// Takes a session through a data set, epoch by epoch.

#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "runtime/training/training_session.h"

namespace tilewright {

struct Schedule {
  int64_t epochs = 1;
  int64_t micro_batch = 1;  // In samples.
  // If set, it is written after each epoch, every so many steps, and on
  // stopping.
  std::string checkpoint;
  int64_t checkpoint_every = 0;
};

struct Progress {
  int64_t epoch;  // From 1.
  int64_t step;   // Those done in this epoch.
  int64_t steps;  // In an epoch.
  double loss;    // The mean over this epoch's steps of this run.
};

// `data` holds one sample at each position of axis 0. Each epoch is shuffled,
// and drops the samples that don't fill a step. The order depends only on the
// session's seed, and the place in it on the samples that it has seen, so a
// loaded checkpoint just goes on.
//
// Calls `report` after each step, and stops there if that gives false.
absl::Status TrainEpochs(TrainingSession& session, const TensorMap& data,
                         const Schedule& schedule,
                         absl::FunctionRef<bool(const Progress&)> report);

}  // namespace tilewright
