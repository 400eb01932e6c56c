// The cost model for compute: how many cycles a vertex takes on one tile. The
// planner and the simulator's clock share it. docs/timing.md has the formulas.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "backend/machine/matrix_cycles.h"
#include "backend/machine/matrix_use.h"
#include "backend/program/vertex.h"
#include "ir/shape.h"

namespace tilewright {

class MatrixMode;
class Target;

// Returns ConvWork::runs for a block whose batch and output spatial sizes are
// `rows`. With several taps (kernel positions), a run follows only one axis.
int64_t RunsOf(DimSpan rows, int64_t taps);

// Estimates the cycles of conv vertices. It looks the types up once, since the
// planner tries many sizes.
class ConvTimer {
 public:
  // For the matrix method, the target must have a mode for the types.
  ConvTimer(const Target& target, ConvMethod method, DType input,
            DType partials, int64_t merged_groups = 1,
            const Unpackings& unpack = {}, int64_t passes = 0);

  int64_t Cycles(const ConvWork& work) const;
  // Returns the cycles to apply `epilogue` to `elements` sums and store them.
  int64_t FinishCycles(const Expr& epilogue, int64_t elements) const;
  // The part of Cycles that doesn't depend on the work.
  int64_t fixed_cycles() const;
  // The peak rate of multiply-accumulates (MACs) for this method.
  double macs_per_cycle() const { return macs_per_cycle_; }

  // The block that holds unpacked input: its type, and how many of `in`
  // channels it has. That is none if the input needs no unpacking.
  DType unpacked_type() const { return use_.unpacked; }
  int64_t UnpackedChannels(int64_t in) const;

 private:
  int64_t UnpackCycles(const ConvWork& work) const;
  int64_t MultiplyCycles(const ConvWork& work) const;

  const Target& target_;
  ConvMethod method_;
  DType input_;
  DType partials_;
  Unpackings unpack_;
  MatrixUse use_;
  std::optional<MatrixTimer> matrix_;  // For that method.
  double macs_per_cycle_;
};

// Returns the cycles of a vertex that applies `fn` to `elements` values, or
// copies them if `fn` is kArg.
int64_t LoopCycles(const Target& target, Fn fn, DType type, int64_t elements);

// Returns the cycles that an epilogue adds to a vertex with `elements` results.
int64_t EpilogueCycles(const Target& target, const Expr& epilogue,
                       int64_t elements);

// Returns the cycles of a vertex that reduces `block`, or the result of a
// prologue over it, to `outputs` values.
int64_t ReduceCycles(const Target& target, Fn fn, const Expr& prologue,
                     const TensorType& block, int64_t outputs);

struct VertexCost {
  int64_t cycles = 0;
  int64_t macs = 0;
  double peak_cycles = 0;  // What the MACs would take at the tile's best rate.
};

// Returns the cost of `vertex` on one tile, given the types of its blocks
// there.
VertexCost CostOf(const Target& target, const Vertex& vertex,
                  absl::Span<const TensorType> inputs,
                  const TensorType& output);

}  // namespace tilewright
