#include "simulator/kernels/dispatch.h"

namespace tilewright {

std::vector<const Kernels*> UsableKernels() {
  std::vector<const Kernels*> usable;
  if (__builtin_cpu_supports("x86-64-v4")) usable.push_back(&kAvx512Kernels);
  if (__builtin_cpu_supports("x86-64-v3")) usable.push_back(&kAvx2Kernels);
  usable.push_back(&kBaselineKernels);
  return usable;
}

const Kernels& BestKernels() {
  static const Kernels* const best = UsableKernels().front();
  return *best;
}

}  // namespace tilewright
