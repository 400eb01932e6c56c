// Checks the options that mean the same for any model, before any work is done.

#pragma once

#include "runtime/options.h"
#include "support/status.h"

namespace tilewright {

absl::Status CheckCommonOptions(const Options& options);

}  // namespace tilewright
