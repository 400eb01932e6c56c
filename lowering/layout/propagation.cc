#include "lowering/layout/propagation.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/functional/overload.h"
#include "lowering/layout/partition.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

Dims ShapeOf(const Layout& home) {
  Dims shape;
  for (const Parts& parts : home.axes) shape.push_back(parts.back().end());
  return shape;
}

// The parts of two axes as parts of one. That needs each block to be
// contiguous.
std::optional<Parts> Merged(const Parts& outer, const Parts& inner) {
  const int64_t size = inner.back().end();
  Parts merged;
  for (const Part& a : outer) {
    if (a.size > 1 && inner.size() > 1) return std::nullopt;
    for (const Part& b : inner) {
      merged.push_back(
          {a.begin * size + b.begin, a.size * b.size, a.tile + b.tile});
    }
  }
  return merged;
}

// The reverse: the outer and inner parts that Merged would turn into `parts`.
std::optional<std::pair<Parts, Parts>> Separated(const Parts& parts,
                                                 int64_t size) {
  Parts outer;
  Parts inner;
  for (const Part& part : parts) {
    if (part.begin < size) {
      inner.push_back({part.begin, std::min(part.size, size - part.begin),
                       part.tile - parts[0].tile});
    }
    if (part.begin % size == 0) {
      outer.push_back({part.begin / size, CeilDiv(part.size, size), part.tile});
    }
  }
  if (Merged(outer, inner) != parts) return std::nullopt;
  return std::pair(std::move(outer), std::move(inner));
}

std::optional<Layout> Reshaped(const Layout& layout, const Dims& to) {
  const Dims from = ShapeOf(layout);
  Layout result = Layout::Whole(to);
  result.replicas = layout.replicas;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (from[axis] == 1) result.replicas[0] += layout.axes[axis][0].tile;
  }
  const Dims old_depth = layout.order.destinations();
  Dims depth(to.size(), -1);  // Axes of size one go outermost.
  for (const ReshapeGroup& group : GroupAxes(from, to)) {
    std::optional<Parts> flat = layout.axes[group.from[0]];
    for (size_t i = 1; flat && i < group.from.size(); ++i) {
      flat = Merged(*flat, layout.axes[group.from[i]]);
    }
    if (!flat) return std::nullopt;
    for (size_t i = group.to.size() - 1; i > 0; --i) {
      auto halves = Separated(*flat, to[group.to[i]]);
      if (!halves) return std::nullopt;
      std::tie(*flat, result.axes[group.to[i]]) = *std::move(halves);
    }
    result.axes[group.to[0]] = *std::move(flat);
    for (const int64_t axis : group.to)
      depth[axis] = old_depth[group.from.back()];
  }
  Dims order = Range(0, result.rank());
  std::ranges::stable_sort(order, {},
                           [&](int64_t axis) { return depth[axis]; });
  result.order = Permutation::ComesFrom(order).value();
  return result;
}

Layout Permuted(Layout layout, const Permutation& from) {
  layout.axes = from.Apply(layout.axes);
  layout.order = from.Inverse().Then(layout.order);
  return layout;
}

Layout Reversed(Layout layout, DimSpan axes) {
  for (const int64_t axis : axes) {
    Parts& parts = layout.axes[axis];
    const int64_t size = parts.back().end();
    std::ranges::reverse(parts);
    for (Part& part : parts) part.begin = size - part.end();
  }
  return layout;
}

Layout Sliced(Layout layout, const op::Slice& slice) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    auto position = [&](int64_t at) {
      return std::clamp<int64_t>(
          CeilDiv(at - slice.starts[axis], slice.steps[axis]), 0,
          slice.sizes[axis]);
    };
    for (Part& part : layout.axes[axis]) {
      part = {position(part.begin), position(part.end()) - position(part.begin),
              part.tile};
    }
    std::erase_if(layout.axes[axis],
                  [](const Part& part) { return part.size == 0; });
  }
  return layout;
}

// From the layout of a slice to one of the whole, of the given shape.
Layout Embedded(Layout layout, const op::Slice& slice, const Dims& shape) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    int64_t end = shape[axis];
    for (Part& part : std::views::reverse(layout.axes[axis])) {
      if (part.begin > 0)
        part.begin = slice.starts[axis] + part.begin * slice.steps[axis];
      part.size = std::exchange(end, part.begin) - part.begin;
    }
  }
  return layout;
}

}  // namespace

std::optional<Layout> Propagate(const Layout& layout, const View& view,
                                const Dims& to) {
  using Result = std::optional<Layout>;
  return std::visit(
      absl::Overload(
          [&](const op::Reshape&) { return Reshaped(layout, to); },
          [&](const op::Permute& op) -> Result {
            return Permuted(layout, op.from);
          },
          [&](const op::Slice& op) -> Result { return Sliced(layout, op); },
          [&](const op::Reverse& op) -> Result {
            return Reversed(layout, op.axes);
          },
          [&](const op::Broadcast&) -> Result { return std::nullopt; },
          [&](const op::Unfold&) -> Result { return std::nullopt; },
          [&](const op::Pad& op) -> Result {
            return Embedded(layout, SliceOf(op, {}), to);
          }),
      view);
}

std::optional<Layout> Unwind(const Layout& layout, const View& view,
                             const Dims& from) {
  using Result = std::optional<Layout>;
  Result unwound = std::visit(
      absl::Overload([&](const op::Reshape&) { return Reshaped(layout, from); },
                     [&](const op::Permute& op) -> Result {
                       return Permuted(layout, op.from.Inverse());
                     },
                     [&](const op::Slice& op) -> Result {
                       return Embedded(layout, op, from);
                     },
                     [&](const op::Reverse& op) -> Result {
                       return Reversed(layout, op.axes);
                     },
                     [&](const op::Broadcast&) -> Result {
                       return Sliced(layout,
                                     SliceOf(Box{Dims(from.size()), from}));
                     },
                     [&](const op::Unfold&) -> Result { return std::nullopt; },
                     [&](const op::Pad& op) -> Result {
                       return Sliced(layout, SliceOf(op, from));
                     }),
      view);
  constexpr int64_t kModestElements = 256;
  if (unwound &&
      Product(unwound->LargestBlock()) >
          std::max(4 * Product(layout.LargestBlock()), kModestElements)) {
    return std::nullopt;
  }
  return unwound;
}

std::optional<Layout> Unwind(const Layout& layout, absl::Span<const View> views,
                             const Dims& from) {
  if (views.empty()) return layout;
  const std::optional<Layout> after =
      Unwind(layout, views.subspan(1), ShapeAfter(views[0], from));
  return after ? Unwind(*after, views[0], from) : std::nullopt;
}

Trace Follow(Trace trace, absl::Span<const View> views) {
  for (const View& view : views) {
    const Dims from = ShapeOf(trace.layout);
    const Dims to = ShapeAfter(view, from);
    std::optional<Layout> next = Propagate(trace.layout, view, to);
    trace.is_home = trace.is_home && next.has_value();
    if (!next) next = Propagate(Unsplit(from, trace.layout.order), view, to);
    if (!next) {
      next = to.size() == from.size() ? Unsplit(to, trace.layout.order)
                                      : Layout::Whole(to);
    }
    trace.layout = *std::move(next);
  }
  return trace;
}

Dims ShapeAfter(const View& view, const Dims& operand) {
  return std::visit([&](const auto& op) { return ViewShape(op, operand); },
                    view)
      .value();
}

}  // namespace tilewright
