#include "lowering/conv/plan_layouts.h"

#include <ranges>
#include <utility>

#include "lowering/layout/partition.h"
#include "lowering/ops/partials.h"

namespace tilewright {
namespace {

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
  int64_t stride = 1;
  for (const int64_t dim : plan.tile_order) {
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

Layout PlanLayouts::Operand(Port port) const {
  if (port == kWeights) return Weights();
  Layout layout = Of(problem_.DimsOf(kInput), {problem_.out()});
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
  return Of(problem_.DimsOf(kWeights), Range(0, problem_.group()));
}

Layout PlanLayouts::Output() const { return Of(problem_.DimsOf(kOutput), {}); }

Layout PlanLayouts::Partials() const {
  Parts depth;
  for (const int64_t tile :
       Sums({0}, parts_, Range(problem_.in(), std::ssize(parts_)))) {
    depth.push_back({std::ssize(depth), 1, tile});
  }
  return WithLeadingAxis(Output(), std::move(depth));
}

Layout PlanLayouts::InputHome() const {
  Layout layout = Of(problem_.DimsOf(kInput), {});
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
  return Shared(layout, sharers);
}

Layout PlanLayouts::Shared(const Layout& layout, int64_t sharers) const {
  if (sharers == 1) return layout;
  Layout home = Refine(layout, sharers, kMinHomePiece);
  home.replicas = {first_tile_};
  return home;
}

Layout PlanLayouts::Home(Port port) const {
  if (port == kInput) return InputHome();
  if (port == kOutput) {
    return CombinedLayout(
        Output(), Product(DimSpan(plan_.parallel).subspan(problem_.in())));
  }
  const Layout layout = Weights();
  return Shared(layout, std::ssize(layout.replicas));
}

}  // namespace tilewright
