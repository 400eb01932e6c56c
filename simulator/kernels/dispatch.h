// Chooses among the builds of the kernels at run time.

#pragma once

#include <vector>

#include "simulator/kernels/kernels.h"  // IWYU pragma: export

namespace tilewright {

// The builds that this processor can run, from the fastest.
std::vector<const Kernels*> UsableKernels();

// The fastest of them, chosen once.
const Kernels& BestKernels();

}  // namespace tilewright
