// `tilewright sweep`: one model at many points of a design space.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "runtime/sweep/sweep.h"

namespace tilewright {

struct SweepFlags {
  std::vector<SweepAxis> axes;
  std::string csv;
};

absl::Status SweepCommand(const Model& model, const Options& options,
                          const std::optional<TrainingOptions>& training,
                          const SweepFlags& flags, const ReportFlags& report);

}  // namespace tilewright
