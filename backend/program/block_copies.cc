#include "backend/program/block_copies.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "support/arithmetic.h"

namespace tilewright {
namespace {

using Sweep = Region::Sweep;

// Adds a loop that writes forwards, whichever way the sweep goes.
void AddLoop(int64_t count, int64_t from, int64_t to, Copy& copy) {
  if (to < 0) {
    copy.from += (count - 1) * from;
    copy.to += (count - 1) * to;
  }
  AppendLoop(copy.nest,
             to < 0 ? Loop{count, -from, -to} : Loop{count, from, to});
}

const Part* PartWith(const Parts& parts, int64_t position) {
  if (parts.size() == 1) return parts.data();
  // Most cuts are nearly even, so a guess is quicker than a search.
  const Part* guess = &parts[position * std::ssize(parts) / parts.back().end()];
  if (position < guess->begin) {
    --guess;
  } else if (position >= guess->end()) {
    ++guess;
  }
  if (position >= guess->begin && position < guess->end()) return guess;
  return &*std::ranges::upper_bound(parts, position, {}, &Part::end);
}

class Walk {
 public:
  Walk(const Program& program, BufferId id, CopySink emit)
      : layout_(program.buffers[id].layout),
        order_(layout_.order.sources()),
        tiles_(program.tiles),
        emit_(emit),
        copy_{id} {}

  void Cut(const Region& region) {
    const int rank = layout_.rank();
    for (int i = 0; i < rank; ++i)
      axes_[i].origin = axes_[i].last = region.origin[i], axes_[i].sweeps = 0;
    // Each sweep at least doubles the elements, so they are fewer than 64.
    sweep_count_ = region.sweeps.size();
    for (size_t i = 0; i < sweep_count_; ++i) {
      const Sweep sweep = region.sweeps[i];
      size_t at = i;
      for (; at > 0 && std::abs(sweeps_[at - 1].to) < std::abs(sweep.to); --at)
        sweeps_[at] = sweeps_[at - 1];
      sweeps_[at] = sweep;
    }
    for (size_t i = 0; i < sweep_count_; ++i) {
      if (sweeps_[i].axis == Region::kNoAxis) continue;
      Axis& axis = axes_[sweeps_[i].axis];
      axis.last += (sweeps_[i].count - 1) * sweeps_[i].step;
      axis.sweep = &sweeps_[i];
      ++axis.sweeps;
    }

    Place place{0, layout_.replicas[0], region.to};
    crossing_count_ = 0;
    for (int64_t i = rank - 1, blocks = 1; i >= 0; --i) {
      Axis& axis = axes_[i];
      const Parts& parts = layout_.axes[i];
      axis.part = PartWith(parts, axis.origin);
      axis.blocks = std::exchange(blocks, blocks * std::ssize(parts));
      place.block += axis.blocks * (axis.part - parts.data());
      if (axis.last < axis.part->end()) {
        axis.offset = axis.origin - axis.part->begin;
        axis.size = axis.part->size;
        place.tile += axis.part->tile;
      } else if (axis.sweeps == 1) {
        crossing_[crossing_count_++] = &axis;
      } else {
        return CutAlong(region, i);
      }
    }
    Cross(crossing_count_, place);
  }

 private:
  struct Axis {
    int64_t origin;
    int64_t last;
    int64_t sweeps;  // How many move along it, of which `sweep` is one.
    Sweep* sweep;
    const Part* part;  // That holds the origin.
    int64_t blocks;    // From one of its parts to the next.
    // Within the current block.
    int64_t offset;
    int64_t size;
    int64_t stride;
  };
  struct Place {
    int64_t block;
    int64_t tile;
    int64_t to;
  };

  // The slow way, for an axis on which several sweeps cross parts.
  void CutAlong(const Region& region, int64_t axis) {
    const int64_t last = axes_[axis].last;
    for (const Part* part = axes_[axis].part;; ++part) {
      Clip(region, axis, part->begin, part->end(),
           [&](const Region& inside) { Cut(inside); });
      if (last < part->end()) return;
    }
  }

  // Goes through the parts of the first `left` axes that cross parts.
  void Cross(size_t left, Place place) {
    if (left == 0) return Emit(place);
    Axis& axis = *crossing_[left - 1];
    Sweep& sweep = *axis.sweep;
    const int64_t count = sweep.count;
    int64_t done = 0;
    for (const Part* part = axis.part; done < count;
         ++part, place.block += axis.blocks) {
      const int64_t reach = part->end() - axis.origin;
      const int64_t end =
          std::min(count, sweep.step == 1 ? reach : CeilDiv(reach, sweep.step));
      if (end == done) continue;
      sweep.count = end - done;
      axis.offset = axis.origin + done * sweep.step - part->begin;
      axis.size = part->size;
      Cross(left - 1,
            {place.block, place.tile + part->tile, place.to + done * sweep.to});
      done = end;
    }
    sweep.count = count;
  }

  void Emit(const Place& place) {
    int64_t from = 0;
    int64_t stride = 1;
    for (size_t i = order_.size(); i-- > 0;) {
      Axis& axis = axes_[order_[i]];
      axis.stride = stride;
      from += axis.offset * stride;
      stride *= axis.size;
    }
    copy_.block = place.block;
    copy_.tile = layout_.first_tile + Wrapped(place.tile, tiles_);
    copy_.from = from;
    copy_.to = place.to;
    copy_.nest.resize(0);
    for (size_t i = 0; i < sweep_count_; ++i) {
      const auto& [count, axis, step, to] = sweeps_[i];
      AddLoop(count, axis == Region::kNoAxis ? 0 : step * axes_[axis].stride,
              to, copy_);
    }
    if (copy_.nest.empty()) copy_.nest.push_back({1, 1, 1});
    emit_(copy_);
  }

  const Layout& layout_;
  DimSpan order_;
  int64_t tiles_;
  CopySink emit_;
  Copy copy_;
  // Plain arrays that Cut fills, since clearing them would cost more than a
  // copy.
  std::array<Axis, kMaxLoweredRank> axes_;
  std::array<Axis*, kMaxLoweredRank> crossing_;
  std::array<Sweep, 64>
      sweeps_;  // The longest stride in the destination first.
  size_t crossing_count_ = 0;
  size_t sweep_count_ = 0;
};

}  // namespace

void CopiesFrom(const Program& program, BufferId id, const Region& region,
                CopySink emit) {
  Walk(program, id, emit).Cut(region);
}

Copy FillOf(const Scalar& value, const Region& region) {
  Copy copy{.fill = &value, .to = region.to};
  for (const Sweep& sweep : region.sweeps)
    AddLoop(sweep.count, 0, sweep.to, copy);
  Simplify(copy.nest);
  return copy;
}

}  // namespace tilewright
