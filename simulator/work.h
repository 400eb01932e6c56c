// A step of the program, expanded once into what each tile does: plain copies
// between addresses, and a vertex's operands.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "backend/program.h"
#include "simulator/memory.h"
#include "simulator/vertices/operand.h"
#include "support/status.h"

namespace tilewright {

// The copies that fill one block. The tiles of a multicast share one of these.
struct Message {
  struct Piece {
    const std::byte* from;
    int64_t to;  // In bytes, within the block.
    int32_t first_loop;
    int32_t loops;
  };

  absl::Span<const Loop> NestOf(const Piece& piece) const {
    return {loops.data() + piece.first_loop, static_cast<size_t>(piece.loops)};
  }

  int64_t width = 0;  // Of an element.
  int64_t bytes = 0;
  std::vector<Piece> pieces;
  std::vector<Loop> loops;
};

struct Delivery {
  int64_t message;
  std::byte* to;
};

struct TileWork {
  int64_t tile;  // The host comes after the last tile.
  absl::Span<const Delivery> deliveries;
  absl::Span<const Operand> inputs;
  absl::Span<const Operand> outputs;  // None if the tile runs no vertex.
};

struct StepWork {
  std::vector<TileWork> tiles;  // Those with anything to do, ascending.
  std::vector<Message> messages;
  const std::byte* condition = nullptr;  // Of the jump, if it has one.

  const std::byte* slot = nullptr;  // The stream's index, if it has one.

  // What `tiles` points into.
  std::vector<Delivery> deliveries;
  std::vector<Operand> operands;
  std::vector<std::unique_ptr<const Geometry>> geometries;
};

// Refuses a step that writes what it sends, or whose vertex lacks an operand on
// its own tile.
absl::StatusOr<StepWork> PrepareStep(const Program& program, const Step& step,
                                     const Memory& memory);

}  // namespace tilewright
