// `tilewright diff`: what changed between two JSON reports.

#pragma once

#include <string>

#include "support/status.h"

namespace tilewright {

absl::Status DiffCommand(const std::string& a, const std::string& b);

}  // namespace tilewright
