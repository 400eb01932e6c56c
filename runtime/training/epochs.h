// The training loop: runs a session over a data set, epoch by epoch.

#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "runtime/training/learning_rate.h"
#include "runtime/training/training_session.h"

namespace tilewright {

struct Schedule {
  int64_t epochs = 1;
  int64_t micro_batch = 1;  // In samples.
  // If set, a checkpoint is written here after each epoch, every
  // `checkpoint_every` steps, and on stopping.
  std::string checkpoint;
  int64_t checkpoint_every = 0;
  // It scales the rates that the session was created with, over all epochs.
  RateSchedule rate;
};

struct Progress {
  int64_t epoch;  // From 1.
  int64_t step;   // Steps done in this epoch.
  int64_t steps;  // Steps in an epoch.
  double loss;    // The mean over this epoch's steps of this run.
};

// `data` holds one sample at each position of axis 0. Each epoch is shuffled,
// and drops the samples that don't fill a step. The order depends only on the
// session's seed, and the position on how many samples it has seen, so training
// resumes from a checkpoint where it left off.
//
// Calls `report` after each step, and stops if that returns false.
absl::Status TrainEpochs(TrainingSession& session, const TensorMap& data,
                         const Schedule& schedule,
                         absl::FunctionRef<bool(const Progress&)> report);

}  // namespace tilewright
