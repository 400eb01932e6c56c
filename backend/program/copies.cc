#include "backend/program/copies.h"

#include <algorithm>
#include <ranges>

#include "absl/functional/overload.h"

namespace tilewright {
namespace {

using Sweep = Region::Sweep;

// Each of these turns coordinates of a view's result into its operand's.

void Undo(const op::Permute& view, const Dims& /*operand*/, Region& region) {
  const Dims& sources = view.from.sources();
  const Dims origin = region.origin;
  for (size_t i = 0; i < sources.size(); ++i)
    region.origin[sources[i]] = origin[i];
  for (Sweep& sweep : region.sweeps) {
    if (sweep.axis != Region::kNoAxis) sweep.axis = sources[sweep.axis];
  }
}

void Undo(const op::Slice& view, const Dims& operand, Region& region) {
  for (size_t i = 0; i < operand.size(); ++i) {
    region.origin[i] = view.starts[i] + region.origin[i] * view.steps[i];
  }
  for (Sweep& sweep : region.sweeps) {
    if (sweep.axis != Region::kNoAxis) sweep.step *= view.steps[sweep.axis];
  }
}

void Undo(const op::Reverse& view, const Dims& operand, Region& region) {
  for (const int64_t axis : view.axes) {
    region.origin[axis] = operand[axis] - 1 - region.Last(axis);
    // Steps stay positive, so it is the destination that runs backwards.
    for (Sweep& sweep : region.sweeps) {
      if (sweep.axis != axis) continue;
      region.to += (sweep.count - 1) * sweep.to;
      sweep.to = -sweep.to;
    }
  }
}

void Undo(const op::Broadcast& /*view*/, const Dims& operand, Region& region) {
  for (size_t i = 0; i < operand.size(); ++i) {
    if (operand[i] == 1) region.origin[i] = 0;
  }
  for (Sweep& sweep : region.sweeps) {
    if (sweep.axis != Region::kNoAxis && operand[sweep.axis] == 1) {
      sweep.axis = Region::kNoAxis;
    }
  }
}

void Undo(const op::Unfold& view, const Dims& operand, Region& region) {
  region.origin[view.axis] = region.origin[view.axis] * view.stride +
                             region.origin.back() * view.dilation;
  region.origin.pop_back();
  for (Sweep& sweep : region.sweeps) {
    if (sweep.axis == view.axis) {
      sweep.step *= view.stride;
    } else if (sweep.axis == std::ssize(operand)) {
      sweep.axis = view.axis;
      sweep.step *= view.dilation;
    }
  }
}

// Undoes a pad to `shape` if the region has none of the padding.
bool UndoInside(const op::Pad& pad, const Dims& shape, Region& region) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (pad.interior[axis] > 0 || region.origin[axis] < pad.low[axis] ||
        (pad.high[axis] > 0 &&
         region.Last(axis) >= shape[axis] - pad.high[axis]))
      return false;
  }
  for (size_t i = 0; i < shape.size(); ++i) region.origin[i] -= pad.low[i];
  return true;
}

// Emits the part of `region` in `box`, with the box's corner as the origin.
void ClipToBox(const Region& region, const Box& box, size_t axis,
               RegionSink emit) {
  if (axis == box.sizes.size()) {
    Region inside = region;
    for (size_t i = 0; i < axis; ++i) inside.origin[i] -= box.origin[i];
    return emit(inside);
  }
  Clip(region, static_cast<int64_t>(axis), box.origin[axis],
       box.origin[axis] + box.sizes[axis],
       [&](const Region& part) { ClipToBox(part, box, axis + 1, emit); });
}

}  // namespace

void CopyFinder::ForEachCopy(SourceId source, const Layout& layout,
                             const Box& box, Sink emit) {
  Pull(source, Region::Of(box, layout.Strides(box.sizes)), emit);
}

std::optional<InPlace> CopyFinder::FindInPlace(SourceId source,
                                               const Layout& layout,
                                               const Box& box) {
  int64_t copies = 0;
  Copy only;
  ForEachCopy(source, layout, box, [&](const Copy& copy) {
    if (copies++ == 0) only = copy;
  });
  if (copies != 1 || !only.buffer.valid() ||
      !program_.buffers[only.buffer].on_tiles()) {
    return std::nullopt;
  }
  InPlace place{only.buffer, only.block, only.tile, only.from,
                layout.Strides(box.sizes)};
  // Each axis must lie within one of the copy's loops.
  for (size_t axis = 0; axis < box.sizes.size(); ++axis) {
    if (box.sizes[axis] == 1) continue;
    int64_t& stride = place.strides[axis];
    const auto loop = std::ranges::find_if(only.nest, [&](const Loop& one) {
      return one.to <= stride && stride * box.sizes[axis] <= one.to * one.count;
    });
    if (loop == only.nest.end()) return std::nullopt;
    stride = stride / loop->to * loop->from;
  }
  return place;
}

void CopyFinder::Pull(SourceId id, Region region, Sink emit) {
  // Each gives whether the region is now the operand's, and still in one piece.
  auto undo = absl::Overload(
      [&](const op::Reshape&) { return UndoReshape(id, region, emit); },
      [&](const op::Pad& pad) {
        if (UndoInside(pad, program_.sources[id].type.shape, region))
          return true;
        PullPad(id, pad, region, 0, emit);
        return false;
      },
      [&](const auto& view) {
        Undo(view,
             program_.sources[program_.sources[id].operands[0]].type.shape,
             region);
        return true;
      });
  for (;; id = program_.sources[id].operands[0]) {
    const Source& source = program_.sources[id];
    if (const auto* buffer = std::get_if<BufferId>(&source.how))
      return CopiesFrom(program_, *buffer, region, emit);
    const auto* view = std::get_if<View>(&source.how);
    if (view == nullptr) return PullConcat(source, region, emit);
    if (!std::visit(undo, *view)) return;
  }
}

void CopyFinder::PullConcat(const Source& source, const Region& region,
                            Sink emit) {
  const std::vector<Box>& windows =
      std::get<op::Concat>(source.how).tiling.windows();
  for (size_t i = 0; i < windows.size(); ++i) {
    ClipToBox(region, windows[i], 0, [&](const Region& part) {
      Pull(source.operands[i], part, emit);
    });
  }
}

bool CopyFinder::UndoReshape(SourceId id, Region& region, Sink emit) {
  const SourceId operand = program_.sources[id].operands[0];
  const Dims& from = program_.sources[operand].type.shape;
  const Dims& to = program_.sources[id].type.shape;
  const auto [entry, is_new] = regroupings_.try_emplace(id);
  Regrouping& how = entry->second;
  if (is_new) {
    how.axis.resize(to.size(), Region::kNoAxis);
    how.scale.resize(to.size());
    for (const ReshapeGroup& group : GroupAxes(from, to)) {
      int64_t scale = 1;
      for (const int64_t axis : std::views::reverse(group.to)) {
        how.axis[axis] = group.from[0];
        how.scale[axis] = std::exchange(scale, scale * to[axis]);
      }
      for (size_t i = group.from.size() - 1; i > 0; --i) {
        how.cuts.push_back({group.from[0], group.from[i]});
      }
    }
  }

  Dims origin(from.size());
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i] > 1) origin[how.axis[i]] += region.origin[i] * how.scale[i];
  }
  region.origin = std::move(origin);
  for (Sweep& sweep : region.sweeps) {
    if (sweep.axis == Region::kNoAxis) continue;
    sweep.step *= how.scale[sweep.axis];
    sweep.axis = how.axis[sweep.axis];
  }
  if (how.cuts.empty()) return true;
  auto cut = [&](auto& self, const Region& part, size_t next) -> void {
    if (next == how.cuts.size()) return Pull(operand, part, emit);
    const auto [axis, inner] = how.cuts[next];
    Unflatten(part, axis, from[inner], inner,
              [&](const Region& piece) { self(self, piece, next + 1); });
  };
  cut(cut, region, 0);
  return false;
}

// Undoes the padding of each axis from `axis` on.
void CopyFinder::PullPad(SourceId id, const op::Pad& pad, const Region& region,
                         int axis, Sink emit) {
  const Source& source = program_.sources[id];
  const int rank = source.type.rank();
  if (axis == rank) return Pull(source.operands[0], region, emit);
  auto fill = [&](const Region& part) { emit(FillOf(pad.value, part)); };
  const int64_t size = source.type.shape[axis];
  const int64_t end = size - pad.high[axis];
  const int64_t period = pad.interior[axis] + 1;
  Clip(region, axis, 0, pad.low[axis], fill);
  Clip(region, axis, end, size, fill);
  Clip(region, axis, pad.low[axis], end, [&](Region inside) {
    inside.origin[axis] -= pad.low[axis];
    if (period == 1) return PullPad(id, pad, inside, axis + 1, emit);
    // A spare axis holds the place within a period, where only 0 is an element.
    inside.origin.push_back(0);
    Unflatten(inside, axis, period, rank, [&](const Region& part) {
      Clip(part, rank, 1, period, fill);
      Clip(part, rank, 0, 1, [&](Region elements) {
        elements.origin.pop_back();
        PullPad(id, pad, elements, axis + 1, emit);
      });
    });
  });
}

}  // namespace tilewright
