// Chooses the kernels' instruction set (AVX-512, AVX2 or baseline) at run time.

#pragma once

#include <vector>

#include "simulator/kernels/kernels.h"  // IWYU pragma: export

namespace tilewright {

// Returns the builds of the kernels that this processor can run, fastest first.
std::vector<const Kernels*> UsableKernels();

// The fastest of them, chosen once.
const Kernels& BestKernels();

}  // namespace tilewright
