// Where a target's tiles and memory channels lie on its mesh or torus. With 4
// tiles, a gap column at 0 and a channel at (0, 1), the routers are:
//
//        x=0       x=1      x=2
//   y=0  .         tile 0   tile 1
//   y=1  channel   tile 2   tile 3

#pragma once

#include <cstdint>
#include <vector>

#include "backend/target.pb.h"

namespace tilewright {

// The most columns, and the most rows, of routers.
inline constexpr int64_t kMaxGridSide = 8192;
inline constexpr int64_t kMaxChannels = 1024;

// False for a crossbar.
bool HasGrid(const Target& target);
bool IsTorus(const Target& target);

// The columns of a grid of `count` that is nearly square. It is full, unless
// only a long and thin one could be.
int64_t NearlySquareColumns(int64_t count);

// How many tiles lie in one row.
int64_t TileColumns(const Target& target);

struct Place {
  int64_t x = 0;
  int64_t y = 0;
};

struct Grid {
  explicit Grid(const Target& target);

  int64_t columns() const { return std::ssize(tile_xs); }
  Place PlaceOf(int64_t tile) const {
    return {tile_xs[tile % columns()], tile_ys[tile / columns()]};
  }
  // Routers are numbered row by row.
  int64_t RouterAt(Place place) const { return place.y * width + place.x; }

  int64_t width = 0;  // In routers.
  int64_t height = 0;
  std::vector<int64_t> tile_xs;  // Of each column of tiles, and each row.
  std::vector<int64_t> tile_ys;
  std::vector<Place> channels;  // There is at least one.
};

}  // namespace tilewright
