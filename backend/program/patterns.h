// Numbers the exchanges of a program so that those which move the same elements
// between the same tiles, and differ only in their buffers, have one number. On
// the device they share their code, and on the host their analysis.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/tile_map.h"  // IWYU pragma: export
#include "support/thread_pool.h"

namespace tilewright {

struct Patterns {
  std::vector<Exchange> first;  // For each pattern, the first exchange with it.
  std::vector<std::vector<int>> of_step;  // For each of a step's exchanges.
  // Equal for buffers with one type and layout, on the tiles or off them.
  IdVector<BufferId, int> of_buffer;
  IdVector<SourceId, int> of_source;
  std::vector<TileMap> maps;  // For each pattern of a buffer.

  const TileMap& MapOf(BufferId id) const { return maps[of_buffer[id]]; }
};

Patterns FindPatterns(const Program& program, ThreadPool& pool);

// For each tile, the end of the highest block on it.
std::vector<int64_t> DataExtents(const Program& program,
                                 const Patterns& patterns);

}  // namespace tilewright
