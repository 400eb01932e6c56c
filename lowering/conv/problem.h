// The one problem that the planner solves: input [batch, field..., group, in]
// times weights [kernel..., group, in, out] gives [batch, field..., group,
// out], with strides and a dilated kernel but no padding.

#pragma once

#include <cstdint>

#include "backend/vertex.h"
#include "ir/shape.h"
#include "lowering/conv/validation.h"

namespace tilewright {

struct ConvProblem {
  ConvTypes types;
  // The dimensions, indexed by the functions below. The output's come first, in
  // its order, and those after them are summed over.
  Dims sizes;
  Dims strides;
  Dims dilations;
  // Whether the weights can be given the layout that the plan prefers.
  bool resident_weights = false;
  TW_FIELDS(ConvProblem, types, sizes, strides, dilations, resident_weights)

  int axes() const { return static_cast<int>(strides.size()); }
  static int batch() { return 0; }
  static int field(int axis) { return 1 + axis; }
  int group() const { return axes() + 1; }
  int out() const { return axes() + 2; }
  int in() const { return axes() + 3; }
  int kernel(int axis) const { return axes() + 4 + axis; }

  // How much of the input along `axis` these many outputs and taps read.
  int64_t InputSpan(int axis, int64_t outputs, int64_t taps) const {
    return (outputs - 1) * strides[axis] + (taps - 1) * dilations[axis] + 1;
  }
};

// Each dimension is cut into `parallel` parts for different tiles, and each
// tile works through its part in `serial` pieces, one step for each. Cuts fall
// on multiples of `grains`.
struct ConvPlan {
  ConvMethod method = ConvMethod::kMatrix;
  Dims grains;
  Dims parallel;
  Dims serial;
  TW_FIELDS(ConvPlan, method, grains, parallel, serial)
};

}  // namespace tilewright
