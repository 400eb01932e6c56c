// The bytes of every tile, and of the buffers that are off the tiles.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "simulator/chip/placement.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

// A tile is backed by the host only as far as the program uses it.
class Memory {
 public:
  // Refuses a program with a block outside its tile. With `by_tile`, blocks lie
  // at their real addresses.
  static absl::StatusOr<Memory> Create(const Program& program,
                                       const Patterns& patterns,
                                       int64_t tile_bytes, bool by_tile);

  // All that the tiles hold is in one array.
  absl::Span<std::byte> tiles() const {
    return {tiles_.get(), static_cast<size_t>(placement_.bytes)};
  }
  // The tile that holds a byte of that array, if it is by tile.
  int64_t TileAt(const std::byte* byte) const;

  // The first byte of an instance of a buffer, which is not an alias.
  std::byte* At(BufferId id, int64_t instance) const {
    const Placement::Place& place = placement_.of_buffer[id];
    return place.offsets == nullptr
               ? Host(id)
               : tiles_.get() + place.start + place.offsets[instance];
  }
  Placement::Keeping KeepingOf(BufferId id) const {
    return placement_.of_buffer[id].keeping;
  }
  std::byte* Host(BufferId id) const { return host_[id].get(); }

  // The block of a buffer that is off the tiles, which others may share. Put
  // makes a buffer stand for a block, from `offset` on.
  const std::shared_ptr<std::byte>& BlockOf(BufferId id) const {
    return host_[id];
  }
  void Put(BufferId id, const std::shared_ptr<std::byte>& block,
           int64_t offset = 0) {
    host_[id] = std::shared_ptr<std::byte>(block, block.get() + offset);
  }

 private:
  explicit Memory(const Program& program) : host_(program.buffers.size()) {}

  Placement placement_;
  std::shared_ptr<std::byte> tiles_;
  IdVector<BufferId, std::shared_ptr<std::byte>> host_;
};

}  // namespace tilewright
