// The layouts that a conv plan gives its operands and its partial sums.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/layout.h"
#include "lowering/conv/problem.h"

namespace tilewright {

class PlanLayouts {
 public:
  // Covers each tile's whole share, with tiles counted from `first_tile`.
  PlanLayouts(const ConvProblem& problem, const ConvPlan& plan,
              int64_t first_tile = 0);

  // Restricts that to one serial step. `step` picks a piece of each dimension.
  PlanLayouts InStep(const Dims& step) const;

  Layout Operand(Port port) const;
  // [depth, batch, field..., group, out], where depth is the number of tiles
  // that sum into one output.
  Layout Partials() const;
  // The layout of one of the `depth` partial sums.
  Layout Output() const;

  // For an operand, a home layout that divides it among the tiles that need it.
  // For the output, its final layout, apart from which tile it starts at.
  Layout Home(Port port) const;

 private:
  // The parts of `dims` as axes. The tiles that differ only in `shared` are
  // replicas.
  Layout Of(DimSpan dims, DimSpan shared) const;
  Layout Weights() const;
  Layout InputHome() const;
  Layout Shared(const Layout& layout, int64_t sharers) const;

  const ConvProblem& problem_;
  const ConvPlan& plan_;
  int64_t first_tile_;
  std::vector<Parts> parts_;  // For each dimension.
};

}  // namespace tilewright
