#include "backend/copies.h"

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

// Completes `copy`, which reads an array with these strides.
void Emit(Copy& copy, const Region& region, const Dims& strides,
          CopyFinder::Sink emit) {
  copy.to = region.to;
  for (const Sweep& sweep : region.sweeps) {
    Loop loop{sweep.count, 0, sweep.to};
    if (sweep.axis != Region::kNoAxis)
      loop.from = sweep.step * strides[sweep.axis];
    if (loop.to < 0) {
      copy.from += (loop.count - 1) * loop.from;
      copy.to += (loop.count - 1) * loop.to;
      loop = {loop.count, -loop.from, -loop.to};
    }
    copy.nest.push_back(loop);
  }
  Simplify(copy.nest);
  emit(copy);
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

void CopyFinder::Pull(SourceId id, const Region& region, Sink emit) {
  const Source& source = program_.sources[id];
  const auto pull_view = absl::Overload(
      [&](const op::Reshape&) { PullReshape(id, region, emit); },
      [&](const op::Pad& pad) { PullPad(id, pad, region, 0, emit); },
      [&](const auto& view) {
        Region undone = region;
        Undo(view, program_.sources[source.operands[0]].type.shape, undone);
        Pull(source.operands[0], undone, emit);
      });
  std::visit(absl::Overload(
                 [&](BufferId buffer) {
                   Block block{.box = {region.origin, region.origin}};
                   PullBuffer(buffer, region, 0, block, emit);
                 },
                 [&](const View& view) { std::visit(pull_view, view); },
                 [&](const op::Concat&) { PullConcat(source, region, emit); }),
             source.how);
}

// Chooses a part of each axis from `axis` on. `block` has those of the others.
void CopyFinder::PullBuffer(BufferId id, const Region& region, int axis,
                            Block& block, Sink emit) {
  const Layout& layout = program_.buffers[id].layout;
  if (axis == layout.rank()) {
    const Dims strides = layout.Strides(block.box.sizes);
    Copy copy{id, block.index, layout.TileOf(block, 0, program_.tiles)};
    for (int i = 0; i < axis; ++i) {
      copy.from += (region.origin[i] - block.box.origin[i]) * strides[i];
    }
    return Emit(copy, region, strides, emit);
  }
  const Parts& parts = layout.axes[axis];
  const int64_t index = block.index * std::ssize(parts);
  const int64_t tile = block.tile;
  const int64_t last = region.Last(axis);
  for (auto part =
           std::ranges::upper_bound(parts, region.origin[axis], {}, &Part::end);
       part != parts.end() && part->begin <= last; ++part) {
    block.box.origin[axis] = part->begin;
    block.box.sizes[axis] = part->size;
    Clip(region, axis, part->begin, part->end(), [&](const Region& inside) {
      block.index = index + (part - parts.begin());
      block.tile = tile + part->tile;
      PullBuffer(id, inside, axis + 1, block, emit);
    });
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

void CopyFinder::PullReshape(SourceId id, const Region& region, Sink emit) {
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

  Region flat{Dims(from.size()), region.to, region.sweeps};
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i] > 1) flat.origin[how.axis[i]] += region.origin[i] * how.scale[i];
  }
  for (Sweep& sweep : flat.sweeps) {
    if (sweep.axis == Region::kNoAxis) continue;
    sweep.step *= how.scale[sweep.axis];
    sweep.axis = how.axis[sweep.axis];
  }
  auto cut = [&](auto& self, const Region& part, size_t next) -> void {
    if (next == how.cuts.size()) return Pull(operand, part, emit);
    const auto [axis, inner] = how.cuts[next];
    Unflatten(part, axis, from[inner], inner,
              [&](const Region& piece) { self(self, piece, next + 1); });
  };
  cut(cut, flat, 0);
}

// Undoes the padding of each axis from `axis` on.
void CopyFinder::PullPad(SourceId id, const op::Pad& pad, const Region& region,
                         int axis, Sink emit) {
  const Source& source = program_.sources[id];
  const int rank = source.type.rank();
  if (axis == rank) return Pull(source.operands[0], region, emit);
  auto fill = [&](const Region& part) {
    Copy copy{.fill = &pad.value};
    Emit(copy, part, Dims(part.origin.size()), emit);
  };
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
