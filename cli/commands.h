// What the commands do once their flags are read. Results go to stdout, and all
// else to stderr.

#pragma once

#include <cstdint>
#include <string>

#include "runtime/compare/compare.h"
#include "runtime/inference_session.h"

namespace tilewright {

enum ExitCode : uint8_t {
  kDone = 0,
  kFailed = 1,
  kBadUsage = 2,
  kDoesNotFit = 3
};

struct RunFlags {
  bool json = false;
  bool check = false;
  uint64_t seed = 0;
  std::string output_folder;
  double tolerance = kDefaultTolerance;  // Of a comparison.
};

absl::Status RunCommand(const Model& model, const Options& options,
                        TensorMap feeds, const RunFlags& flags);

absl::Status CompareCommand(const Model& model, Options options,
                            TensorMap feeds, const RunFlags& flags);

absl::Status EstimateCommand(const Model& model, const Options& options,
                             const TensorMap& feeds, bool json);

// Prints the report. One of a model that doesn't fit is also an error.
absl::Status PrintVerdict(const Profile& profile, bool json);

// Gives `status` back. If it says that the model doesn't fit, prints that
// report first.
absl::Status PrintMisfit(const absl::Status& status, bool json);

// Lists the presets or, given a name, prints one.
absl::Status TargetsCommand(const std::string& name);

// Prints the error, if there is one.
ExitCode Finish(const absl::Status& status);

}  // namespace tilewright
