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
  std::vector<std::string> more_models;  // After the first.
  SweepGoals goals;
  std::string resume;
};

absl::Status SweepCommand(absl::Span<const SweptModel> models,
                          const Options& options, const SweepOptions& how,
                          const SweepFlags& flags, const ReportFlags& report);

}  // namespace tilewright
