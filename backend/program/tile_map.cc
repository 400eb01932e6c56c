#include "backend/program/tile_map.h"

#include <algorithm>
#include <limits>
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
  constexpr int32_t kNoBlock = std::numeric_limits<int32_t>::min();
  std::vector<int32_t> offsets(count, kNoBlock);
  std::vector<int32_t> shapes(shapes_.size() == 1 ? 0 : count);
  int64_t instance = 0;
  for (const Cell& block : blocks) {
    for (const int64_t replica : layout.replicas) {
      const int64_t at = Wrapped(offset + block.tile + replica, tiles) - begin_;
      CHECK_EQ(offsets[at], kNoBlock)
          << "a tile holds two blocks of one buffer";
      offsets[at] = static_cast<int32_t>(instance++ - at);
      if (!shapes.empty()) shapes[at] = static_cast<int32_t>(block.shape);
    }
  }
  replicas_ = static_cast<int32_t>(layout.replicas.size());
  offsets_ = TileValues(std::move(offsets));
  shape_of_ = TileValues(std::move(shapes));
  begin_ += layout.first_tile;
}

}  // namespace tilewright
