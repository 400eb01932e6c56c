// Runs a step's exchanges and vertex for one tile after another, on one thread.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "simulator/chip/work.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {

// A chip's memory is far larger than the host's caches. So a fleeting block is
// received into a small staging area that stays in cache, where the next tile
// of a multicast reuses it. One that is a single run of bytes is read where it
// lies. Runners share no cache line, as each thread writes to its own.
class alignas(2 * kCacheLine) TileRunner {
 public:
  TileRunner(const Target& target, const Memory& memory)
      : target_(target), memory_(memory) {}

  // Starts a step, and drops the blocks that were staged for the previous one.
  void Begin(const StepWork& work);

  // Fills the message that the step sends over a link.
  void FillMessage() const;
  // Fills a block of a buffer that the tiles share.
  void FillShared(const Inflow& inflow, int64_t block) const;
  // Fills the tile's blocks of all other buffers.
  void Receive(int64_t tile);
  // With fleeting blocks, it must directly follow the tile's Receive.
  absl::Status Compute(const Vertex& vertex, int64_t tile);

 private:
  struct Inbox {
    std::byte* slots = nullptr;   // Null if the blocks have places.
    std::vector<int32_t> blocks;  // The block in each slot.
    std::byte* latest = nullptr;  // The last tile's block.
  };

  struct Binding {
    std::vector<const Geometry*> geometries;
    BoundVertex vertex;
  };

  // Starts to bring what later tiles need into the host's cache.
  void Foresee(const Vertex& vertex, int64_t tile) const;
  const BoundVertex& Bound(const Vertex& vertex, const VertexCall& call);
  // Runs the vertex on copies of the operands whose elements share bytes.
  absl::Status ComputeSpread(const Vertex& vertex, const VertexCall& call);
  void Fetch(const Inflow& inflow, int64_t block, std::byte* to) const;

  const Target& target_;
  const Memory& memory_;
  const StepWork* work_ = nullptr;
  std::vector<Inbox> inboxes_;
  std::vector<std::byte> staging_;
  std::vector<Operand> operands_;
  bool spreads_ = false;  // Whether some operand has elements under 8 bits.
  std::vector<Binding> bindings_;
  Scratch scratch_;
};

}  // namespace tilewright
