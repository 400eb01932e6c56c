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

using SweepWatcher = absl::FunctionRef<bool(const SweepResult&)>;

// `run` calls one of the forms of Sweep.
absl::Status SweepCommand(
    absl::FunctionRef<absl::StatusOr<SweepResult>(SweepWatcher)> run,
    const SweepFlags& flags, const ReportFlags& report);

}  // namespace tilewright
