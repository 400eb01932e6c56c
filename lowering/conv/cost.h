// Estimates what a conv plan costs on its busiest tile.

#pragma once

#include <cstdint>

#include "backend/cycle_model.h"
#include "lowering/conv/problem.h"

namespace tilewright {

struct ConvCost {
  int64_t cycles = 0;  // Syncs, exchanges, compute and the sums across tiles.
  int64_t bytes = 0;   // Of temporaries, and of weights above an even share.
};

class ConvCostModel {
 public:
  ConvCostModel(const Target& target, const ConvProblem& problem,
                ConvMethod method);

  ConvCost Of(const ConvPlan& plan) const;

  // No plan of this method in which some tile has `macs` to do is faster.
  int64_t LeastCycles(double macs) const;

 private:
  const Target& target_;
  const ConvProblem& problem_;
  ConvTimer timer_;
};

}  // namespace tilewright
