// What the commands do once their flags are read. Results go to stdout, and all
// else to stderr.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/page.h"
#include "runtime/compare/compare.h"
#include "runtime/inference_session.h"
#include "support/files.h"

namespace tilewright {

enum ExitCode : uint8_t {
  kDone = 0,
  kFailed = 1,
  kBadUsage = 2,
  kDoesNotFit = 3
};

// The forms in which a report is wanted.
struct ReportFlags {
  bool json = false;
  std::string page;  // These two are paths, or empty.
  std::string trace;
  std::string title;
};

struct RunFlags {
  ReportFlags report;
  bool check = false;
  std::string output_folder;
  Paths taken;  // What the command reads, and its other results.
  double tolerance = kDefaultTolerance;  // Of a comparison.
  std::optional<double> max_error;
};

absl::Status RunCommand(const Model& model, const Options& options,
                        TensorMap feeds, const RunFlags& flags);

// Runs and reports, with random values for the inputs that have no feed. Those
// are added to `feeds`. Gives the outputs.
absl::StatusOr<TensorMap> RunSession(InferenceSession& session,
                                     const Options& options, TensorMap& feeds,
                                     const RunFlags& flags);

absl::Status CompileCommand(const Model& model, const Options& options,
                            const std::string& path, const ReportFlags& report);

absl::Status CompareCommand(const Model& model, Options options,
                            TensorMap feeds, const RunFlags& flags);

absl::Status EstimateCommand(const Model& model, const Options& options,
                             const TensorMap& feeds, const ReportFlags& report);

// Prints the report and writes its files. One of a model that doesn't fit is
// also an error.
absl::Status PrintVerdict(const Profile& profile, const ReportFlags& report,
                          PageExtras extras = {});

// Gives `status` back. If it says that the model doesn't fit, prints that
// report first.
absl::Status PrintMisfit(const absl::Status& status, const ReportFlags& report);

// Lists the presets or, given a name, prints one.
absl::Status TargetsCommand(const std::string& name);

// Prints the error, if there is one.
ExitCode Finish(const absl::Status& status);

}  // namespace tilewright
