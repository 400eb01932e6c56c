// The bytes of every tile, and of the buffers that are off the tiles.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "backend/program/patterns.h"
#include "support/status.h"

namespace tilewright {

inline constexpr int64_t kCacheLine = 64;

// A tile is backed by the host only as far as the program uses it.
class Memory {
 public:
  // Refuses a program with a block outside its tile.
  static absl::StatusOr<Memory> Create(const Program& program,
                                       const Patterns& patterns,
                                       int64_t tile_bytes);

  // The tiles lie end to end in one array.
  absl::Span<std::byte> tiles() const {
    return {tiles_.get(), static_cast<size_t>(starts_.back())};
  }
  // The tile that holds a byte of that array.
  int64_t TileAt(const std::byte* byte) const;

  // The first byte of an instance of a buffer, which is not an alias.
  std::byte* At(BufferId id, int64_t instance, int64_t tile) const {
    const Buffer& buffer = program_->buffers[id];
    if (buffer.off_tiles()) return host_[id].get();
    return tiles_.get() + starts_[tile] + buffer.AddressOf(instance);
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
  explicit Memory(const Program& program)
      : program_(&program), host_(program.buffers.size()) {}

  const Program* program_;
  std::vector<int64_t> starts_;  // Of each tile, and then the end.
  std::shared_ptr<std::byte> tiles_;
  IdVector<BufferId, std::shared_ptr<std::byte>> host_;
};

}  // namespace tilewright
