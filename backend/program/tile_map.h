// The inverse of a buffer's layout: looks up which block a given tile holds.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/program.h"
#include "backend/program/tile_values.h"

namespace tilewright {

class TileMap {
 public:
  struct Slot {
    int32_t instance = -1;
    int32_t block = -1;
    int32_t shape = 0;  // Its position in `shapes()`.

    bool is_held() const { return instance >= 0; }
  };

  TileMap() = default;
  TileMap(const Buffer& buffer, int64_t tiles);

  // No tile outside this range holds a block.
  int64_t begin() const { return begin_; }
  int64_t end() const { return begin_ + offsets_.size(); }

  Slot operator[](int64_t tile) const {
    return tile >= begin_ && tile < end() ? SlotAt(tile - begin_) : Slot();
  }
  int64_t BytesOf(Slot slot) const {
    return slot.is_held() ? bytes_[slot.shape] : 0;
  }
  // The distinct sizes of the blocks.
  const std::vector<Dims>& shapes() const { return shapes_; }

  // Calls visit(tile, slot) for each tile that holds a block, ascending.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (int64_t i = 0; i < offsets_.size(); ++i) {
      if (const Slot slot = SlotAt(i); slot.is_held()) visit(begin_ + i, slot);
    }
  }

 private:
  Slot SlotAt(int64_t i) const {
    const auto instance = static_cast<int32_t>(i + offsets_[i]);
    if (instance < 0) return {};
    return {instance, replicas_ == 1 ? instance : instance / replicas_,
            shapes_.size() == 1 ? 0 : shape_of_[i]};
  }

  int64_t begin_ = 0;
  int32_t replicas_ = 1;
  // From a tile's position to its instance, which is the same for most tiles.
  TileValues<int32_t> offsets_;
  TileValues<int32_t> shape_of_;  // Empty if there is only one.
  std::vector<Dims> shapes_;
  std::vector<int64_t> bytes_;
};

}  // namespace tilewright
