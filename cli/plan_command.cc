#include "cli/plan_command.h"

#include <iostream>

#include "cli/commands.h"
#include "report/summary.h"

namespace tilewright {

absl::Status PlanCommand(bool is_conv, const PlanFlags& flags,
                         const Options& options, bool json) {
  ABSL_ASSIGN_OR_RETURN(const Profile profile,
                        is_conv
                            ? PlanLayer(flags.conv, flags.training, options)
                            : PlanLayer(flags.matmul, flags.training, options));
  if (!json) std::cout << ListPlans(profile) << "\n";
  return PrintVerdict(profile, json);
}

}  // namespace tilewright
