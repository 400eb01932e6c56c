#include "lowering/conv/plan_layouts.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "lowering/layout/partition.h"

namespace tilewright {
namespace {

// Finer pieces would only add copies.
constexpr int64_t kMinPiece = 32;

// Every sum of one tile offset from each list.
std::vector<int64_t> Sums(std::vector<int64_t> sums,
                          const std::vector<Parts>& parts, DimSpan dims) {
  for (const int64_t dim : dims) {
    std::vector<int64_t> next;
    for (const int64_t sum : sums) {
      for (const Part& part : parts[dim]) next.push_back(sum + part.tile);
    }
    sums = std::move(next);
  }
  return sums;
}

}  // namespace

PlanLayouts::PlanLayouts(const ConvProblem& problem, const ConvPlan& plan,
                         int64_t first_tile)
    : problem_(problem),
      plan_(plan),
      first_tile_(first_tile),
      parts_(problem.sizes.size()) {
  // Neighbours differ in output channels, and so share their input, or else in
  // rows, and so share their weights.
  Dims rows = Range(0, problem.group());
  std::ranges::reverse(rows);
  int64_t stride = 1;
  for (const int64_t dim : Join({{problem.out()},
                                 rows,
                                 Range(problem.in(), std::ssize(parts_)),
                                 {problem.group()}})) {
    parts_[dim] = Cut({0, problem.sizes[dim]}, plan.parallel[dim],
                      plan.grains[dim], stride);
    stride *= plan.parallel[dim];
  }
}

PlanLayouts PlanLayouts::InStep(const Dims& step) const {
  PlanLayouts narrowed = *this;
  for (size_t dim = 0; dim < parts_.size(); ++dim) {
    for (Part& part : narrowed.parts_[dim]) {
      part = Cut(part, plan_.serial[dim], plan_.grains[dim])[step[dim]];
    }
  }
  return narrowed;
}

Layout PlanLayouts::Of(DimSpan dims, DimSpan shared) const {
  Layout layout{.order = Permutation::Identity(static_cast<int>(dims.size())),
                .replicas = Sums({first_tile_}, parts_, shared)};
  for (const int64_t dim : dims) layout.axes.push_back(parts_[dim]);
  return layout;
}

Layout PlanLayouts::Input() const {
  Layout layout =
      Of(Join({Range(0, problem_.out()), {problem_.in()}}), {problem_.out()});
  for (int axis = 0; axis < problem_.axes(); ++axis) {
    Parts& spans = layout.axes[ConvProblem::field(axis)];
    for (const Part& outputs : std::exchange(spans, {})) {
      for (const Part& taps : parts_[problem_.kernel(axis)]) {
        spans.push_back({outputs.begin * problem_.strides[axis] +
                             taps.begin * problem_.dilations[axis],
                         problem_.InputSpan(axis, outputs.size, taps.size),
                         outputs.tile + taps.tile});
      }
    }
  }
  return layout;
}

Layout PlanLayouts::Weights() const {
  return Of(Join({Range(problem_.kernel(0), std::ssize(parts_)),
                  {problem_.group(), problem_.in(), problem_.out()}}),
            Range(0, problem_.group()));
}

Layout PlanLayouts::Output() const { return Of(Range(0, problem_.in()), {}); }

Layout PlanLayouts::Partials() const {
  Parts depth;
  for (const int64_t tile :
       Sums({0}, parts_, Range(problem_.in(), std::ssize(parts_)))) {
    depth.push_back({std::ssize(depth), 1, tile});
  }
  return WithLeadingAxis(Output(), std::move(depth));
}

Layout PlanLayouts::InputHome() const {
  Layout layout = Of(Join({Range(0, problem_.out()), {problem_.in()}}), {});
  int64_t sharers = plan_.parallel[problem_.out()];
  for (int axis = 0; axis < problem_.axes(); ++axis) {
    const int field = ConvProblem::field(axis);
    sharers *= plan_.parallel[problem_.kernel(axis)];
    // A halo belongs to the next block, and the last takes what is left.
    int64_t end = problem_.InputSpan(axis, problem_.sizes[field],
                                     problem_.sizes[problem_.kernel(axis)]);
    for (Part& part : std::views::reverse(layout.axes[field])) {
      part.begin *= problem_.strides[axis];
      part.size = std::exchange(end, part.begin) - part.begin;
    }
  }
  return sharers > 1 ? Refine(layout, sharers, kMinPiece) : layout;
}

Layout PlanLayouts::WeightsHome() const {
  const Layout layout = Weights();
  const int64_t sharers = std::ssize(layout.replicas);
  return sharers > 1 ? Refine(layout, sharers, kMinPiece) : layout;
}

}  // namespace tilewright
