// A delivery is an exchange expanded once into a list of strided copies. It
// holds no addresses, so all exchanges of one pattern share it.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/program/nest.h"
#include "backend/program/tile_map.h"
#include "simulator/chip/strided_copy.h"

namespace tilewright {

struct Delivery {
  static constexpr int32_t kFill = -1;

  struct Piece {
    int64_t from;    // In bits, within its block. A fill has its value here.
    int64_t to;      // Likewise.
    int32_t buffer;  // Its position among the source's buffers, or kFill.
    int32_t block;
    int32_t nest;
  };

  // Returns the copies that fill one block, which all tiles of a multicast
  // share.
  absl::Span<const Piece> PiecesOf(int64_t block) const {
    return absl::MakeSpan(pieces).subspan(starts[block],
                                          starts[block + 1] - starts[block]);
  }

  // The block's only piece, if that is one run of bytes of a buffer.
  const Piece* WholeRun(int64_t block) const {
    if (starts[block + 1] - starts[block] != 1) return nullptr;
    const Piece& piece = pieces[starts[block]];
    const Nest& nest = nests[piece.nest];
    return piece.buffer != kFill && piece.from % 8 == 0 && nest.size() == 1 &&
                   nest[0].from == 1
               ? &piece
               : nullptr;
  }

  int64_t bits = 0;  // Of an element.
  int64_t replicas = 1;
  std::vector<Piece> pieces;
  std::vector<int64_t> starts;
  std::vector<Nest> nests;
  std::vector<Copier> copiers;  // For each nest, unless elements share bytes.
  std::vector<int64_t> run_bytes;  // What each nest reads side by side.
  // The staging area that blocks are received into. It has few enough slots to
  // stay in the host's cache, and enough that, as the tiles run in order, a
  // multicast is fetched only once.
  std::vector<int32_t> slot_of_block;
  int64_t slots = 0;
  int64_t slot_bytes = 0;
};

// `map` is the tile map of the exchange's destination buffer.
Delivery PlanDelivery(const Program& program, const Exchange& exchange,
                      const TileMap& map);

}  // namespace tilewright
