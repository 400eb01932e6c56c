// The problem size of one conv vertex. Matmuls run as convs too.

#pragma once

#include <cstdint>

namespace tilewright {

struct ConvWork {
  int64_t rows = 1;  // Batch times output positions.
  int64_t groups = 1;
  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel_rows = 1;  // The kernel's first axis, and the product of its
  int64_t kernel_rest = 1;  // others.
  int64_t runs = 1;         // Runs of rows evenly spaced in the input.
  int64_t inputs = 0;       // The elements of the input's block.

  int64_t macs() const {
    return rows * groups * in * out * kernel_rows * kernel_rest;
  }
};

}  // namespace tilewright
