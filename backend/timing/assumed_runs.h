// How often the steps of a language model's program run. The program itself
// assumes one block of the cache, and every expert.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/program.h"

namespace tilewright {

// Sums over some runs of the program.
struct LanguageWork {
  int64_t runs = 1;
  // The blocks of the cache that a layer reads, if it attends to all or to a
  // sliding window.
  int64_t blocks = 1;
  int64_t window_blocks = 1;
  double expert_share = 1;  // Of the experts, how many some token is routed to.
};

std::vector<int64_t> StepRunsFor(const Program& program,
                                 const LanguageWork& work);

}  // namespace tilewright
