// The train command, and estimate with --train.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "runtime/training/epochs.h"

namespace tilewright {

struct TrainFlags {
  // "cross-entropy", "mse" or a tensor's name. Empty takes DefaultLoss.
  std::string loss;
  std::string prediction;  // Empty takes the first output.
  std::string labels = "labels";
  int64_t ignore_index = CrossEntropy().ignore_index;
  TrainingOptions training;  // All but the loss.

  std::string data;
  std::optional<int64_t> batch;
  Schedule schedule;
  bool resume = false;
  std::string export_path;
};

// The flags' options, with the loss that they mean for this model.
TrainingOptions TrainingOf(const Model& model, const TrainFlags& flags);

absl::Status TrainCommand(const Model& model, Options options,
                          const TrainFlags& flags, const ReportFlags& report);

absl::Status EstimateTrainingCommand(const Model& model, const Options& options,
                                     const TensorMap& feeds,
                                     const TrainFlags& flags,
                                     const ReportFlags& report);

}  // namespace tilewright
