// A comparison as text: a line for each layer and output, and the verdict.

#pragma once

#include <string>

#include "runtime/compare/comparison.pb.h"

namespace tilewright {

std::string Tabulate(const Comparison& comparison);

}  // namespace tilewright
