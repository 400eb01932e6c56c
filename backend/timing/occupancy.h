// Profiles memory: how much of each tile a program needs, and what takes up the
// fullest tile.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "backend/profile.pb.h"
#include "backend/program/patterns.h"

namespace tilewright {

// Fills in the memory fields of `detail`. `code_bytes` is indexed by tile.
void MeasureMemory(const Program& program, const Patterns& patterns,
                   int64_t tile_bytes, absl::Span<const int64_t> code_bytes,
                   Profile::ChipDetail& detail);

}  // namespace tilewright
