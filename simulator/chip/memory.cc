#include "simulator/chip/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "support/arithmetic.h"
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
                                      int64_t tile_bytes) {
  Memory memory(program);
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[BufferId(i)];
    if (!buffer.off_tiles()) continue;
    ABSL_RETURN_IF_ERROR(CheckHostTensor(buffer.type));
    ABSL_ASSIGN_OR_RETURN(memory.host_[BufferId(i)],
                          Allocate(buffer.type.packed_bytes()));
  }
  memory.starts_ = {0};
  for (const int64_t extent : DataExtents(program, patterns)) {
    if (extent > tile_bytes) {
      return Invalid("out of range: a buffer on tile ",
                     memory.starts_.size() - 1, " ends at byte ", extent,
                     " of ", tile_bytes);
    }
    memory.starts_.push_back(memory.starts_.back() +
                             RoundUp(extent, kCacheLine));
  }
  ABSL_ASSIGN_OR_RETURN(memory.tiles_, Allocate(memory.starts_.back()));
  return memory;
}

int64_t Memory::TileAt(const std::byte* byte) const {
  return std::ranges::upper_bound(starts_, byte - tiles_.get()) -
         starts_.begin() - 1;
}

}  // namespace tilewright
