#include "cli/commands.h"

#include <iostream>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/tensor_files.h"
#include "report/comparison_table.h"
#include "report/json.h"
#include "report/summary.h"
#include "report/trace.h"
#include "runtime/compare/op_check.h"
#include "runtime/compare/suggestion.h"
#include "runtime/compile_to_file.h"
#include "runtime/difference.h"
#include "runtime/misfit.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

absl::Status CheckAgainstHost(const Model& model, Options options,
                              const TensorMap& feeds, const TensorMap& outputs,
                              std::ostream& out) {
  options.dump_ir.clear();
  options.what_if = false;
  if (options.Uses(Precision::kFp8) || options.has_block_floats()) {
    ABSL_ASSIGN_OR_RETURN(const double worst,
                          CheckOpByOp(model, options, feeds));
    out << absl::StrFormat(
        "\nMatches the host backend op by op, to %.2g of each result's largest "
        "value.\n",
        worst);
    return absl::OkStatus();
  }
  options.backend = BackendKind::kHost;
  const DType factors = options.StoresActivationsIn(DType::kBF16) ? DType::kBF16
                        : options.StoresActivationsIn(DType::kF16)
                            ? DType::kF16
                            : DType::kF32;
  ABSL_ASSIGN_OR_RETURN(auto host,
                        InferenceSession::Create(model, std::move(options)));
  ABSL_ASSIGN_OR_RETURN(const TensorMap expected, host.Run(feeds));
  double worst = 0;
  for (const auto& [name, reference] : expected) {
    const double difference = Difference(outputs.at(name), reference);
    const double tolerance =
        std::max(ToleranceFor(reference.dtype()), ToleranceFor(factors));
    if (difference > tolerance) {
      return absl::InternalError(
          absl::StrFormat("the output %s differs from the host backend's by "
                          "%.2g of its largest value, over the "
                          "tolerance of %.2g",
                          Quoted(name), difference, tolerance));
    }
    worst = std::max(worst, difference);
  }
  out << absl::StrFormat(
      "\nMatches the host backend, to %.2g of the largest output.\n", worst);
  return absl::OkStatus();
}

absl::Status CompleteFeeds(const Model& model, const Options& options,
                           TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(const auto random,
                        AddRandomFeeds(model, options, options.seed, feeds));
  if (!random.empty()) {
    std::cerr << "Using random values, from seed " << options.seed << ", for "
              << QuotedList(random) << "\n";
  }
  return absl::OkStatus();
}

absl::Status WriteFiles(const Profile& profile, const ReportFlags& report,
                        PageExtras extras) {
  extras.title = report.title;
  if (!report.page.empty()) {
    ABSL_RETURN_IF_ERROR(WriteFile(report.page, ToPage(profile, extras)));
    std::cerr << "Wrote " << report.page << "\n";
  }
  if (!report.trace.empty()) {
    ABSL_RETURN_IF_ERROR(WriteFile(report.trace, ToTrace(profile)));
    std::cerr << "Wrote " << report.trace << "\n";
  }
  return absl::OkStatus();
}

absl::Status RunAndReport(const Model& model, const Options& options,
                          TensorMap feeds, const RunFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(auto session, InferenceSession::Create(model, options));
  ABSL_ASSIGN_OR_RETURN(const TensorMap outputs,
                        RunSession(session, options, feeds, flags));
  if (!flags.check) return absl::OkStatus();
  return CheckAgainstHost(model, options, feeds, outputs,
                          flags.report.json ? std::cerr : std::cout);
}

}  // namespace

absl::Status RunCommand(const Model& model, const Options& options,
                        TensorMap feeds, const RunFlags& flags) {
  return PrintMisfit(RunAndReport(model, options, std::move(feeds), flags),
                     flags.report);
}

absl::StatusOr<TensorMap> RunSession(InferenceSession& session,
                                     const Options& options, TensorMap& feeds,
                                     const RunFlags& flags) {
  ABSL_RETURN_IF_ERROR(CompleteFeeds(session.model(), options, feeds));
  ABSL_ASSIGN_OR_RETURN(TensorMap outputs, [&] {
    const Phase phase(options.on_phase, "Simulating");
    return session.Run(feeds);
  }());
  if (!flags.output_folder.empty())
    ABSL_RETURN_IF_ERROR(
        WriteOutputs(flags.output_folder, outputs, flags.taken));
  ABSL_ASSIGN_OR_RETURN(const Profile profile, session.Report());
  ABSL_RETURN_IF_ERROR(PrintVerdict(profile, flags.report));
  return outputs;
}

absl::Status CompileCommand(const Model& model, const Options& options,
                            const std::string& path,
                            const ReportFlags& report) {
  const absl::StatusOr<Profile> profile = CompileToFile(model, options, path);
  if (!profile.ok()) return PrintMisfit(profile.status(), report);
  std::cerr << "Wrote " << path << "\n";
  return PrintVerdict(*profile, report);
}

absl::Status CompareCommand(const Model& model, Options options,
                            TensorMap feeds, const RunFlags& flags) {
  if (!options.precision && options.weights.empty())
    options.precision = Precision::kFp16;
  ABSL_RETURN_IF_ERROR(CheckOptions(model, options));
  ABSL_RETURN_IF_ERROR(CompleteFeeds(model, options, feeds));
  absl::StatusOr<Comparison> comparison =
      Compare(model, options, feeds, flags.tolerance);
  if (!comparison.ok()) return PrintMisfit(comparison.status(), flags.report);
  if (flags.max_error) {
    ABSL_ASSIGN_OR_RETURN(
        *comparison->mutable_suggestion(),
        SuggestWideLayers(model, options, feeds, *flags.max_error));
  }
  for (const std::string& warning : comparison->warnings())
    std::cerr << "warning: " << warning << "\n";
  std::cout << (flags.report.json ? ToJson(*comparison) : Tabulate(*comparison))
            << std::flush;
  if (flags.report.page.empty() && flags.report.trace.empty())
    return absl::OkStatus();
  // The comparison's own program also sends every layer to the host.
  ABSL_ASSIGN_OR_RETURN(const Profile profile, Estimate(model, options, feeds));
  return WriteFiles(profile, flags.report, {.comparison = *comparison});
}

absl::Status PrintMisfit(const absl::Status& status,
                         const ReportFlags& report) {
  const std::optional<Profile> misfit = MisfitOf(status);
  return misfit ? PrintVerdict(*misfit, report) : status;
}

absl::Status EstimateCommand(const Model& model, const Options& options,
                             const TensorMap& feeds,
                             const ReportFlags& report) {
  ABSL_ASSIGN_OR_RETURN(const Profile profile, Estimate(model, options, feeds));
  return PrintVerdict(profile, report);
}

absl::Status PrintVerdict(const Profile& profile, const ReportFlags& report,
                          PageExtras extras) {
  for (const std::string& warning : profile.warnings())
    std::cerr << "warning: " << warning << "\n";
  std::cout << (report.json ? ToJson(profile) : Summarise(profile))
            << std::flush;
  ABSL_RETURN_IF_ERROR(WriteFiles(profile, report, std::move(extras)));
  return profile.fits() ? absl::OkStatus() : DoesNotFit(profile);
}

absl::Status TargetsCommand(const std::string& name) {
  if (!name.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, PresetText(name));
    std::cout << text;
    return absl::OkStatus();
  }
  constexpr std::string_view kRow = "%-9s%6s%13s%11s  %s\n";
  std::cout << absl::StrFormat(kRow, "Name", "Tiles", "Tile memory", "Clock",
                               "Matrix unit");
  for (const std::string& preset : PresetNames()) {
    ABSL_ASSIGN_OR_RETURN(const Target target, LoadTarget(preset));
    std::set<std::string> types;
    for (const MatrixMode& mode : target.matrix_modes())
      types.insert(mode.input());
    std::cout << absl::StrFormat(kRow, preset, absl::StrCat(target.tiles()),
                                 FormatBytes(target.tile_bytes()),
                                 absl::StrCat(target.clock_hz() / 1e9, " GHz"),
                                 absl::StrJoin(types, " "));
  }
  return absl::OkStatus();
}

ExitCode Finish(const absl::Status& status) {
  if (status.ok() && std::cout.flush()) return kDone;
  std::cerr << "error: "
            << (status.ok() ? "cannot write to stdout" : status.message())
            << "\n";
  return MisfitOf(status) ? kDoesNotFit : kFailed;
}

}  // namespace tilewright
