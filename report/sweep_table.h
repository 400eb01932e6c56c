// A sweep's rows, for people and for spreadsheets.

#pragma once

#include <string>

#include "runtime/sweep/sweep_result.pb.h"

namespace tilewright {

std::string Tabulate(const SweepResult& sweep);

// Text that a spreadsheet would take for a formula gets a leading apostrophe.
std::string ToCsv(const SweepResult& sweep);

}  // namespace tilewright
