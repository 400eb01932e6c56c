// Keeps what is always live from piling up. Equal layers want their weights on
// the same tiles, so that they can share their code, and a deep model has
// hundreds of them.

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

  // Gives `wished` or, if its tiles hold far more than their share, the same
  // blocks on others. Later wishes like it follow, until those are full too.
  Layout Place(Layout wished, DType dtype);

 private:
  std::vector<int64_t> bytes_;  // On each tile.
  int64_t total_ = 0;
  int64_t slack_;
  absl::flat_hash_map<Layout, int64_t> shifts_;
};

}  // namespace tilewright
