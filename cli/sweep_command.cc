#include "cli/sweep_command.h"

#include <iostream>

#include "cli/terminal.h"
#include "report/json.h"
#include "report/sweep_files.h"
#include "report/sweep_table.h"

namespace tilewright {

absl::Status SweepCommand(absl::Span<const SweptModel> models,
                          const Options& options, const SweepOptions& how,
                          const SweepFlags& flags, const ReportFlags& report) {
  SweepFiles files(flags.csv, report.page, report.title);
  CatchInterrupt();
  const absl::StatusOr<SweepResult> sweep = SweepModels(
      models, flags.axes, options, how, [&](const SweepResult& so_far) {
        ShowStatus(ProgressBar(so_far.rows_size(), so_far.points()) +
                   (Interrupted() ? "  finishing the points under way" : ""));
        return files.Update(so_far) && !Interrupted();
      });
  ShowStatus("");
  ABSL_RETURN_IF_ERROR(sweep.status());
  if (!sweep->rows().empty())
    std::cout << (report.json ? ToJson(*sweep) : Tabulate(*sweep))
              << std::flush;
  ABSL_RETURN_IF_ERROR(files.status());
  if (sweep->rows_size() == sweep->points()) return absl::OkStatus();
  return absl::CancelledError(absl::StrCat("interrupted after ",
                                           sweep->rows_size(), " of ",
                                           sweep->points(), " points"));
}

}  // namespace tilewright
