#include "lowering/memory/residents.h"

#include <algorithm>
#include <utility>

#include "backend/program/tile_map.h"

namespace tilewright {

Layout Residents::Place(Layout wished, DType dtype) {
  const int64_t tiles = std::ssize(bytes_);
  const TileMap map({.type = {dtype}, .layout = wished}, tiles);
  auto fullest = [&](int64_t shift) {
    int64_t most = 0;
    map.ForEach([&](int64_t tile, TileMap::Slot slot) {
      most = std::max(most,
                      bytes_[Wrapped(tile + shift, tiles)] + map.BytesOf(slot));
    });
    return most;
  };
  int64_t& shift = shifts_[wished];
  if (const int64_t now = fullest(shift); now > total_ / tiles + slack_) {
    // The blocks may lie side by side, or on every nth tile.
    constexpr int64_t kTries = 24;
    std::pair best(now - slack_ / 2, shift);
    for (int64_t i = 1; i <= kTries; ++i) {
      for (const int64_t step : {i, i * tiles / (kTries + 1)}) {
        const int64_t other = (shift + step) % tiles;
        best = std::min(best, {fullest(other), other});
      }
    }
    shift = best.second;
  }
  map.ForEach([&](int64_t tile, TileMap::Slot slot) {
    bytes_[Wrapped(tile + shift, tiles)] += map.BytesOf(slot);
    total_ += map.BytesOf(slot);
  });
  for (int64_t& replica : wished.replicas) replica += shift;
  return wished;
}

}  // namespace tilewright
