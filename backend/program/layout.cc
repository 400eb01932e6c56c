#include "backend/program/layout.h"

#include <algorithm>

namespace tilewright {

Layout Layout::Whole(const Dims& shape) {
  Layout layout{.order = Permutation::Identity(static_cast<int>(shape.size()))};
  for (const int64_t size : shape) layout.axes.push_back({{0, size, 0}});
  return layout;
}

int64_t Layout::block_count() const {
  int64_t count = 1;
  for (const Parts& parts : axes) count *= std::ssize(parts);
  return count;
}

Block Layout::block(int64_t index) const {
  Block block{index, {Dims(rank()), Dims(rank())}};
  auto rest = static_cast<uint32_t>(index);  // Divides faster than 64 bits.
  for (int axis = rank() - 1; axis >= 0; --axis) {
    const auto count = static_cast<uint32_t>(axes[axis].size());
    const Part& part = axes[axis][rest % count];
    rest /= count;
    block.box.origin[axis] = part.begin;
    block.box.sizes[axis] = part.size;
    block.tile += part.tile;
  }
  return block;
}

bool Layout::Advance(Dims& parts, Block& block) const {
  ++block.index;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    const Parts& all = axes[axis];
    if (all.size() == 1) continue;
    int64_t& at = parts[axis];
    block.tile -= all[at].tile;
    if (++at == std::ssize(all)) at = 0;
    block.tile += all[at].tile;
    block.box.origin[axis] = all[at].begin;
    block.box.sizes[axis] = all[at].size;
    if (at > 0) return true;
  }
  return false;
}

Dims Layout::LargestBlock() const {
  Dims sizes;
  for (const Parts& parts : axes) {
    sizes.push_back(std::ranges::max(parts, {}, &Part::size).size);
  }
  return sizes;
}

Dims Layout::Strides(const Dims& sizes) const {
  Dims strides(rank());
  int64_t stride = 1;
  for (int i = rank() - 1; i >= 0; --i) {
    strides[order.sources()[i]] = stride;
    stride *= sizes[order.sources()[i]];
  }
  return strides;
}

}  // namespace tilewright
