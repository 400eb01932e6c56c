#include "ir/groups.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "support/arithmetic.h"

namespace tilewright {
namespace {

bool IsWhole(int64_t group, int64_t size) {
  return group == kWholeAxis || group >= size;
}

}  // namespace

Dims GroupsAfterReshape(const Dims& from, const Dims& groups, const Dims& to) {
  Dims after(to.size(), kWholeAxis);
  for (const ReshapeGroup& axes : GroupAxes(from, to)) {
    // Elements in a row that share a group, once these axes are made one.
    int64_t run = 1;
    for (const int64_t axis : std::views::reverse(axes.from)) {
      if (!IsWhole(groups[axis], from[axis])) {
        run *= axis == axes.from[0] ? groups[axis]
                                    : std::gcd(groups[axis], from[axis]);
        break;
      }
      run *= from[axis];
    }
    for (const int64_t axis : std::views::reverse(axes.to)) {
      if (run % to[axis] == 0) {
        run /= to[axis];
      } else {
        after[axis] = axis == axes.to[0] ? run : std::gcd(run, to[axis]);
        run = 1;
      }
    }
  }
  return after;
}

void Groups::Follow(const GroupView& view, Sink sink) {
  std::visit(
      [&](const auto& one) {
        const Dims to = ViewShape(one, shape_).value();
        Take(one, to, sink);
        shape_ = to;
      },
      view);
}

void Groups::Refine(int64_t axis, int64_t size, Sink sink) {
  const Dims before = Grouped();
  const int64_t old = std::exchange(operand_.groups[axis], size);
  const Dims after = Grouped();
  if (before == after) return;
  if (before[axis] == 1) return sink(op::Broadcast{after});
  Dims shape = before;
  shape.insert(shape.begin() + axis + 1, 1);
  sink(op::Reshape{shape});
  shape[axis + 1] = old / size;
  sink(op::Broadcast{shape});
  shape = before;
  shape[axis] *= old / size;
  sink(op::Reshape{shape});
  if (shape != after) sink(SliceOf(Box{Dims(after.size()), after}));
}

void Groups::Take(const op::Reshape&, const Dims& to, Sink sink) {
  // Each side's groups may have to shrink to suit the other's.
  Dims finer = operand_.groups;
  Dims after;
  Dims last;
  do {
    after = GroupsAfterReshape(shape_, finer, to);
    last = std::exchange(finer, GroupsAfterReshape(to, after, shape_));
  } while (last != finer);
  for (int64_t axis = 0; axis < std::ssize(shape_); ++axis)
    Refine(axis, finer[axis], sink);
  operand_.groups = after;
  sink(op::Reshape{GroupedShape(to, after)});
}

void Groups::Take(const op::Permute& view, const Dims&, Sink sink) {
  operand_.groups = view.from.Apply(operand_.groups);
  sink(view);
}

void Groups::Take(op::Slice view, const Dims& to, Sink sink) {
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    int64_t& group = operand_.groups[axis];
    if (group != kWholeAxis) {
      Refine(axis,
             view.steps[axis] > 1 ? 1 : std::gcd(group, view.starts[axis]),
             sink);
    }
    view.starts[axis] = group == kWholeAxis ? 0 : view.starts[axis] / group;
  }
  view.sizes = GroupedShape(to, operand_.groups);
  sink(view);
}

void Groups::Take(const op::Reverse& view, const Dims&, Sink sink) {
  for (const int64_t axis : view.axes) {
    if (const int64_t group = operand_.groups[axis]; group != kWholeAxis)
      Refine(axis, std::gcd(group, shape_[axis]), sink);
  }
  sink(view);
}

void Groups::Take(const op::Broadcast&, const Dims& to, Sink) {
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] != shape_[axis]) operand_.groups[axis] = kWholeAxis;
  }
}

void Groups::Take(op::Pad view, const Dims& to, Sink sink) {
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] != shape_[axis]) Refine(axis, 1, sink);
  }
  view.value = {operand_.type};
  sink(view);
}

}  // namespace tilewright
