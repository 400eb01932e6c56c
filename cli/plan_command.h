// `tilewright plan`: one layer's plans, cycles and memory.

#pragma once

#include "cli/commands.h"
#include "runtime/layer_plan.h"

namespace tilewright {

struct PlanFlags {
  ConvLayer conv;
  MatmulLayer matmul;
  bool training = false;
};

absl::Status PlanCommand(bool is_conv, const PlanFlags& flags,
                         const Options& options, const ReportFlags& report);

}  // namespace tilewright
