// Turns a conv or a matmul into the planner's problem. Truncation, dilation,
// padding and flips become views, which the exchange applies for free.

#pragma once

#include <vector>

#include "backend/program/program.h"
#include "ir/graph.h"
#include "lowering/conv/problem.h"

namespace tilewright {

struct ConvGeometry {
  ConvProblem problem;  // Has only the fields that follow from the shapes.
  // True where no input element meets the kernel. Then nothing else is set.
  bool all_zero = false;
  // From the op's operands to the problem's.
  std::vector<View> input;
  std::vector<View> weights;
  // From the problem's output to the op's result without its padding, and back.
  std::vector<View> output;
  std::vector<View> to_output;
  op::Pad padding;

  bool pads_output() const {
    const Dims none(padding.low.size());
    return padding.low != none || padding.high != none;
  }
};

// `op` is a conv or a matmul.
ConvGeometry GeometryOf(const Graph& graph, const Op& op);

}  // namespace tilewright
