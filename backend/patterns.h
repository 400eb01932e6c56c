// Numbers the exchanges of a program so that those which move the same elements
// between the same tiles, and differ only in their buffers, have one number. On
// the device they share their code, and on the host their analysis.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program.h"

namespace tilewright {

struct Patterns {
  std::vector<Exchange> first;  // For each pattern, the first exchange with it.
  std::vector<std::vector<int>> of_step;  // For each of a step's exchanges.
  // Equal for buffers with one type and layout, on the tiles or off them.
  IdVector<BufferId, int> of_buffer;
};

Patterns FindPatterns(const Program& program);

}  // namespace tilewright
