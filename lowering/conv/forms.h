// Restates a conv problem in an equivalent form that may suit the tiles better,
// such as a 1 x 1 conv as a matmul. The two differ only by views.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backend/program/program.h"
#include "lowering/conv/problem.h"

namespace tilewright {

// How one tensor of the original problem enters the restated one.
struct Mapping {
  Port port = kInput;  // Its role in the restated problem.
  std::vector<View> views;
  Dims shape;         // Before the views.
  Permutation order;  // The order of those axes that is cheapest to fetch from.
  // The most elements that can be contiguous both before and after.
  int64_t longest_run = kMaxElements;
  // Whether every grid of blocks after the views is one before them too.
  bool keeps_grids = true;
};

struct Restated {
  ConvForm form;
  ConvProblem problem;
  std::array<Mapping, 3> tensors;  // By their ports in the original.
  std::vector<View> from_output;
};

// Every form that applies to `problem` and may help it.
std::vector<ConvForm> FormsOf(const ConvProblem& problem);

Restated Restate(const ConvProblem& problem, const ConvForm& form);

}  // namespace tilewright
