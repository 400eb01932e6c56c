#include "cli/plan_command.h"

#include <iostream>

#include "report/summary.h"

namespace tilewright {

absl::Status PlanCommand(bool is_conv, const PlanFlags& flags,
                         const Options& options, const ReportFlags& report) {
  ABSL_ASSIGN_OR_RETURN(const Profile profile,
                        is_conv
                            ? PlanLayer(flags.conv, flags.training, options)
                            : PlanLayer(flags.matmul, flags.training, options));
  if (!report.json) std::cout << ListPlans(profile) << "\n";
  return PrintVerdict(profile, report);
}

}  // namespace tilewright
