// Balances resident (always live) tensors, such as weights, over the tiles.
// Equal layers want their weights on the same tiles, so that they can share
// their code, but a deep model's hundreds of layers would overfill those tiles.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backend/program/program.h"

namespace tilewright {

class Residents {
 public:
  Residents(int64_t tiles, int64_t tile_bytes)
      : bytes_(tiles), slack_(tile_bytes / 16) {}

  // Returns `wished`, shifted to other tiles if its own hold far more than
  // their share. Later equal layouts get that shift too, until those tiles fill
  // up.
  Layout Place(Layout wished, DType dtype);

 private:
  std::vector<int64_t> bytes_;  // On each tile.
  int64_t total_ = 0;
  int64_t slack_;
  absl::flat_hash_map<Layout, int64_t> shifts_;
};

}  // namespace tilewright
