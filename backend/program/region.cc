#include "backend/program/region.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/arithmetic.h"

namespace tilewright {
namespace {

// The sweeps that `matches` picks: how far they reach together, and the
// position of the one with the longest step.
template <typename Predicate>
std::pair<int64_t, int> Survey(const Region& region, Predicate matches) {
  int64_t reach = 0;
  int longest = -1;
  for (int i = 0; i < std::ssize(region.sweeps); ++i) {
    const Region::Sweep& sweep = region.sweeps[i];
    if (!matches(sweep)) continue;
    reach += (sweep.count - 1) * sweep.step;
    if (longest < 0 || sweep.step > region.sweeps[longest].step) longest = i;
  }
  return {reach, longest};
}

// The region with one sweep cut down to the iterations [begin, end).
Region Narrowed(Region region, int position, int64_t begin, int64_t end) {
  Region::Sweep& sweep = region.sweeps[position];
  region.origin[sweep.axis] += begin * sweep.step;
  region.to += begin * sweep.to;
  sweep.count = end - begin;
  if (sweep.count == 1) region.sweeps.erase(region.sweeps.begin() + position);
  return region;
}

}  // namespace

Region Region::Of(const Box& box, const Dims& strides) {
  Region region{box.origin};
  for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
    if (box.sizes[axis] > 1) {
      region.sweeps.push_back({box.sizes[axis], axis, 1, strides[axis]});
    }
  }
  return region;
}

int64_t Region::Last(int64_t axis) const {
  return origin[axis] + Survey(*this, [&](const Sweep& sweep) {
                          return sweep.axis == axis;
                        }).first;
}

void Clip(const Region& region, int64_t axis, int64_t begin, int64_t end,
          RegionSink emit) {
  const auto [reach, longest] = Survey(
      region, [&](const Region::Sweep& sweep) { return sweep.axis == axis; });
  begin -= region.origin[axis];
  end -= region.origin[axis];
  if (end <= 0 || begin > reach || begin >= end) return;
  if (begin <= 0 && end > reach) return emit(region);

  // Iteration i of the longest sweep spans [i * step, i * step + rest].
  const int64_t count = region.sweeps[longest].count;
  const int64_t step = region.sweeps[longest].step;
  const int64_t rest = reach - (count - 1) * step;
  const int64_t touching_end = std::min(count, CeilDiv(end, step));
  const int64_t inside_end = std::min(count, CeilDiv(end - rest, step));
  for (int64_t i = std::max<int64_t>(0, CeilDiv(begin - rest, step));
       i < touching_end;) {
    if (i * step >= begin && i < inside_end) {
      emit(Narrowed(region, longest, i, inside_end));
      i = inside_end;
    } else {
      Clip(Narrowed(region, longest, i, i + 1), axis,
           begin + region.origin[axis], end + region.origin[axis], emit);
      ++i;
    }
  }
}

void Unflatten(Region region, int64_t axis, int64_t size, int64_t inner,
               RegionSink emit) {
  auto moves_remainder = [&](const Region::Sweep& sweep) {
    return sweep.axis == axis && sweep.step % size != 0;
  };
  // Takes pieces off the front until the remainder no longer wraps.
  while (true) {
    const auto [reach, longest] = Survey(region, moves_remainder);
    const int64_t start = region.origin[axis] % size;
    if (start + reach < size) break;
    const Region::Sweep sweep = region.sweeps[longest];
    const int64_t period = size / std::gcd(size, sweep.step);
    int64_t taken = 0;
    if (sweep.count >= 2 * period && start < sweep.step) {
      // Remainders repeat, so the whole periods become a sweep of their own.
      taken = sweep.count / period * period;
      Region periods = Narrowed(region, longest, 0, period);
      periods.sweeps.push_back(
          {taken / period, axis, sweep.step * period, sweep.to * period});
      Unflatten(std::move(periods), axis, size, inner, emit);
    } else {
      const int64_t rest = reach - (sweep.count - 1) * sweep.step;
      taken = std::max<int64_t>(1, CeilDiv(size - start - rest, sweep.step));
      Unflatten(Narrowed(region, longest, 0, taken), axis, size, inner, emit);
    }
    if (taken == sweep.count) return;
    region = Narrowed(std::move(region), longest, taken, sweep.count);
  }
  for (Region::Sweep& sweep : region.sweeps) {
    if (moves_remainder(sweep)) {
      sweep.axis = inner;
    } else if (sweep.axis == axis) {
      sweep.step /= size;
    }
  }
  region.origin[inner] = region.origin[axis] % size;
  region.origin[axis] /= size;
  emit(region);
}

}  // namespace tilewright
