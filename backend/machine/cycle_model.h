// How many cycles a vertex takes on one tile. The planner and the simulator's
// clock both ask here. docs/timing.md gives the formulas.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "backend/program/vertex.h"
#include "ir/shape.h"

namespace tilewright {

class MatrixMode;
class Target;

// The work of one conv vertex.
struct ConvWork {
  int64_t rows = 1;  // Batch times output positions.
  int64_t groups = 1;
  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel_rows = 1;  // The kernel's first axis, and the product of its
  int64_t kernel_rest = 1;  // others.
  int64_t runs = 1;         // Of rows that are evenly spaced in the input.

  int64_t macs() const {
    return rows * groups * in * out * kernel_rows * kernel_rest;
  }
};

// How many runs the rows of a block make, given its batch and output field.
// With several taps, a run can follow only one axis.
int64_t RunsOf(DimSpan rows, int64_t taps);

// Looks the types up once, since the planner costs many sizes.
class ConvTimer {
 public:
  // For the matrix method, the target must have a mode for the types.
  ConvTimer(const Target& target, ConvMethod method, DType input,
            DType partials, int64_t merged_groups = 1);

  int64_t Cycles(const ConvWork& work) const;
  // What it takes to turn `elements` sums into what `epilogue` stores.
  int64_t FinishCycles(const Expr& epilogue, int64_t elements) const;
  // The part of Cycles that doesn't depend on the work.
  int64_t fixed_cycles() const;
  // No work runs faster than this.
  double macs_per_cycle() const { return macs_per_cycle_; }

 private:
  const Target& target_;
  ConvMethod method_;
  DType input_;
  DType partials_;
  int64_t merged_groups_;
  const MatrixMode* mode_;
  double macs_per_cycle_;
};

// A vertex that applies `fn` to `elements` values, or copies them with kArg.
int64_t LoopCycles(const Target& target, Fn fn, DType type, int64_t elements);

// What an epilogue adds to a vertex that gives `elements` values.
int64_t EpilogueCycles(const Target& target, const Expr& epilogue,
                       int64_t elements);

struct VertexCost {
  int64_t cycles = 0;
  int64_t macs = 0;
  double peak_cycles = 0;  // What the MACs would take at the tile's best rate.
};

// The types are those of the blocks on one tile.
VertexCost CostOf(const Target& target, const Vertex& vertex,
                  absl::Span<const TensorType> inputs,
                  const TensorType& output);

}  // namespace tilewright
