// The inverse of a buffer's layout: looks up which block a given tile holds.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/program.h"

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
  int64_t end() const { return begin_ + std::ssize(slots_); }

  Slot operator[](int64_t tile) const {
    return tile >= begin_ && tile < end() ? slots_[tile - begin_] : Slot();
  }
  int64_t BytesOf(Slot slot) const {
    return slot.is_held() ? bytes_[slot.shape] : 0;
  }
  // The distinct sizes of the blocks.
  const std::vector<Dims>& shapes() const { return shapes_; }

  // Calls visit(tile, slot) for each tile that holds a block, ascending.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (int64_t i = 0; i < std::ssize(slots_); ++i) {
      if (slots_[i].is_held()) visit(begin_ + i, slots_[i]);
    }
  }

 private:
  int64_t begin_ = 0;
  std::vector<Slot> slots_;
  std::vector<Dims> shapes_;
  std::vector<int64_t> bytes_;
};

}  // namespace tilewright
