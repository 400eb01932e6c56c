// Makes a stream's window stand for its part of a tensor off the tiles, by
// copying between the two. On a chip that is only a matter of addresses.

#pragma once

#include <cstddef>

#include "simulator/chip/memory.h"

namespace tilewright {

// `indices` are the stream's i64. Fails if one is out of range.
absl::Status MoveWindow(const Program& program, const Memory& memory,
                        const Stream& stream, const std::byte* indices,
                        bool inwards);

// Points the pick's window at the slot that the i64 at `index` selects.
absl::Status PointWindow(const Program& program, Memory& memory,
                         const Pick& pick, const std::byte* index);

}  // namespace tilewright
