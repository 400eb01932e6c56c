// A program's steps in the form that the simulator runs. Each is prepared once,
// into the copies that each tile makes and the operands of its vertex.

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "simulator/chip/delivery.h"
#include "simulator/chip/memory.h"
#include "simulator/chip/packed_copy.h"
#include "simulator/chip/sites.h"

namespace tilewright {

// One exchange of a step, prepared to run.
struct Inflow {
  ReadPlace SourceOf(const Delivery::Piece& piece, const Memory& memory) const {
    if (piece.buffer == Delivery::kFill)
      return {reinterpret_cast<const std::byte*>(&piece.from)};
    return {memory.At(from[piece.buffer], piece.block), piece.from};
  }

  const Delivery* delivery;
  const TileMap* map;  // A buffer off the tiles counts as tile 0's.
  std::vector<BufferId> from;
  BufferId to;
  Placement::Keeping keeping;
  bool is_sent = false;  // Whether `to` is the message of the step's link.
};

// Finds each tile's block of one input or output of a step's vertex.
struct Access {
  [[gnu::always_inline]] Operand On(int64_t tile, const Memory& memory) const {
    const TileMap::Slot slot = (*map)[tile];
    const Sites::Site& site = sites->of_block[slot.block];
    return {aliased.empty() ? memory.At(buffer, slot.instance)
                            : memory.At(aliased[site.buffer], site.block) +
                                  (site.offset >> 3),
            site.geometry,
            site.first,
            site.position,
            site.offset & 7,
            is_shared};
  }

  const Sites* sites;
  const TileMap* map;
  BufferId buffer;
  std::vector<BufferId> aliased;
  bool is_shared = false;  // As in Operand.
  int inflow = -1;         // The index of the inflow that fills it, if any.
};

struct StepWork {
  bool Computes(int64_t tile) const {
    return !outputs.empty() && (*outputs[0].map)[tile].is_held();
  }

  // No tile outside this range has anything to do.
  int64_t begin = 0;
  int64_t end = 0;
  std::vector<Inflow> inflows;
  std::vector<Access> inputs;
  std::vector<Access> outputs;
  const std::byte* condition = nullptr;  // The jump's condition, if any.
  const std::byte* slot = nullptr;       // The index of a stream or a pick.
};

struct ProgramWork {
  std::vector<StepWork> steps;
  // Storage that the steps point into. They point to the patterns' maps too.
  std::deque<Delivery> deliveries;
  std::deque<Sites> sites;
};

// Fills in `work`. Fails if a step writes a buffer that it also sends, or if a
// vertex lacks an operand on its own tile.
absl::Status PrepareSteps(const Program& program, const Patterns& patterns,
                          const Memory& memory, ThreadPool& pool,
                          ProgramWork& work);

}  // namespace tilewright
