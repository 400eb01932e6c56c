// Runs a step's exchanges and vertex for one tile after another, on one thread.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "simulator/chip/work.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {

// A chip's memory is far larger than the host's caches. So if `stages` is set,
// a block that only this step's vertex reads is received into a small staging
// area that stays in cache, rather than at its address. The next tile of a
// multicast reuses it there.
class TileRunner {
 public:
  TileRunner(const Target& target, const Memory& memory, bool stages)
      : target_(target), memory_(memory), stages_(stages) {}

  // Starts a step, and drops the blocks that were staged for the previous one.
  void Begin(const StepWork& work);

  // Fills the message that the step sends over a link.
  void FillMessage() const;
  // Fills the tile's blocks of all other buffers.
  void Receive(int64_t tile);
  // With `stages`, it must directly follow the tile's Receive.
  absl::Status Compute(const Vertex& vertex, int64_t tile);
  // Starts to bring a conv's weights on that tile into the host's cache.
  void Foresee(int64_t tile) const;

 private:
  struct Inbox {
    std::byte* slots = nullptr;   // Null if the blocks land at their addresses.
    std::vector<int32_t> blocks;  // The block in each slot.
    std::byte* latest = nullptr;  // The last tile's block.
  };

  struct Binding {
    std::vector<const Geometry*> geometries;
    BoundVertex vertex;
  };

  const BoundVertex& Bound(const Vertex& vertex, const VertexCall& call);
  // Runs the vertex on copies of the operands whose elements share bytes.
  absl::Status ComputeSpread(const Vertex& vertex, const VertexCall& call);
  void Fetch(const Inflow& inflow, int64_t block, std::byte* to) const;

  const Target& target_;
  const Memory& memory_;
  bool stages_;
  const StepWork* work_ = nullptr;
  std::vector<Inbox> inboxes_;
  std::vector<std::byte> staging_;
  std::vector<Operand> operands_;
  std::vector<Binding> bindings_;
  Scratch scratch_;
};

}  // namespace tilewright
