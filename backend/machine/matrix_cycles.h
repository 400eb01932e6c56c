// The cycles that the matrix unit takes for one tile's part of a conv or
// matmul. Each kind of unit works through the weights a block at a time.

#pragma once

#include <cstdint>

#include "backend/machine/conv_work.h"
#include "backend/machine/matrix_use.h"

namespace tilewright {

class MatrixTimer {
 public:
  // `use` must have a mode.
  MatrixTimer(const Target& target, const MatrixUse& use,
              const Unpackings& unpack, DType partials, int64_t merged_groups);

  int64_t Cycles(const ConvWork& work) const;
  // The part of Cycles that doesn't depend on the work.
  int64_t fixed_cycles() const { return fixed_cycles_; }

 private:
  int64_t CountBlocks(const ConvWork& work) const;
  int64_t StationaryCycles(const ConvWork& work) const;
  double FlowingCycles(const ConvWork& work) const;

  const Target& target_;
  const MatrixMode& mode_;
  int64_t passes_;
  int64_t merged_groups_;
  bool is_stationary_;
  int64_t fixed_cycles_;
  int64_t cycles_of_block_;                // Whatever its rows.
  DType weights_;                          // As the unit reads them.
  std::array<double, 2> operand_bytes_{};  // Of an element, with its scale.
  int64_t partial_bytes_;
};

}  // namespace tilewright
