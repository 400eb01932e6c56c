#include "backend/program/tile_map.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"

namespace tilewright {
namespace {

struct Cell {
  int64_t tile = 0;
  int64_t shape = 0;
};

// Each of `outer` with each of `inner`, which has `shapes` sizes.
std::vector<Cell> Cross(const std::vector<Cell>& outer,
                        const std::vector<Cell>& inner, int64_t shapes) {
  std::vector<Cell> cells(outer.size() * inner.size());
  auto next = cells.begin();
  for (const Cell& a : outer) {
    for (const Cell& b : inner)
      *next++ = {a.tile + b.tile, a.shape * shapes + b.shape};
  }
  return cells;
}

}  // namespace

TileMap::TileMap(const Buffer& buffer, int64_t tiles) : shapes_(1) {
  const Layout& layout = buffer.layout;
  std::vector<Cell> blocks(1);
  int64_t offset = 0;
  for (const Parts& parts : layout.axes) {
    Dims sizes;
    std::vector<Cell> own;
    for (const Part& part : parts) {
      own.push_back(
          {part.tile, std::ranges::find(sizes, part.size) - sizes.begin()});
      if (own.back().shape == std::ssize(sizes)) sizes.push_back(part.size);
    }
    if (parts.size() == 1) {
      offset += parts[0].tile;
    } else {
      blocks = Cross(blocks, own, std::ssize(sizes));
    }
    for (const Dims& shape : std::exchange(shapes_, {})) {
      for (const int64_t size : sizes) shapes_.push_back(Join({shape, {size}}));
    }
  }
  for (const Dims& shape : shapes_)
    bytes_.push_back(PackedBytes(buffer.type.dtype, Product(shape)));

  const auto [low, high] = std::ranges::minmax(blocks, {}, &Cell::tile);
  const auto [first, last] = std::ranges::minmax(layout.replicas);
  begin_ = (offset + low.tile + first) % tiles;
  int64_t count = high.tile + last - low.tile - first + 1;
  if (begin_ + count > tiles) std::tie(begin_, count) = std::pair(0, tiles);
  slots_.resize(count);
  int32_t instance = 0;
  for (int32_t block = 0; block < std::ssize(blocks); ++block) {
    for (const int64_t replica : layout.replicas) {
      Slot& slot =
          slots_[Wrapped(offset + blocks[block].tile + replica, tiles) -
                 begin_];
      CHECK(!slot.is_held()) << "a tile holds two blocks of one buffer";
      slot = {instance++, block, static_cast<int32_t>(blocks[block].shape)};
    }
  }
  begin_ += layout.first_tile;
}

}  // namespace tilewright
