#include "simulator/chip/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "support/text.h"

namespace tilewright {
namespace {

absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    return absl::ErrnoToStatus(
        errno, "cannot allocate " + FormatBytes(bytes) + " to simulate in");
  }
  // A step touches every tile, which is more small pages than the TLB holds.
  madvise(pages, bytes, MADV_HUGEPAGE);
  return std::shared_ptr<std::byte>(
      static_cast<std::byte*>(pages),
      [bytes](std::byte* start) { munmap(start, bytes); });
}

}  // namespace

absl::StatusOr<Memory> Memory::Create(const Program& program,
                                      const Patterns& patterns,
                                      int64_t tile_bytes, bool by_tile) {
  Memory memory(program);
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[BufferId(i)];
    if (!buffer.off_tiles()) continue;
    ABSL_RETURN_IF_ERROR(CheckHostTensor(buffer.type));
    ABSL_ASSIGN_OR_RETURN(memory.host_[BufferId(i)],
                          Allocate(buffer.type.packed_bytes()));
  }
  const std::vector<int64_t> extents = DataExtents(program, patterns);
  for (size_t tile = 0; tile < extents.size(); ++tile) {
    if (extents[tile] > tile_bytes) {
      return Invalid("out of range: a buffer on tile ", tile, " ends at byte ",
                     extents[tile], " of ", tile_bytes);
    }
  }
  memory.placement_ = by_tile ? PlaceByTile(program, patterns, extents)
                              : PlaceByBuffer(program, patterns);
  ABSL_ASSIGN_OR_RETURN(memory.tiles_, Allocate(memory.placement_.bytes));
  return memory;
}

int64_t Memory::TileAt(const std::byte* byte) const {
  return std::ranges::upper_bound(placement_.tile_starts, byte - tiles_.get()) -
         placement_.tile_starts.begin() - 1;
}

}  // namespace tilewright
