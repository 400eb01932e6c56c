// A value for each tile, stored compactly. A program has hundreds of such
// lists, and on a chip of a million tiles each has only a few distinct values.

#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace tilewright {

template <typename T>
class TileValues {
 public:
  TileValues() = default;
  explicit TileValues(std::vector<T> all) : values_(std::move(all)) {
    // Short lists aren't worth the time.
    constexpr size_t kLeastToShrink = 8192;
    if (values_.size() >= kLeastToShrink) Shrink();
  }

  int64_t size() const {
    return indices_.empty() ? std::ssize(values_) : std::ssize(indices_);
  }
  const T& operator[](int64_t tile) const {
    return values_[indices_.empty() ? tile : indices_[tile]];
  }

 private:
  void Shrink() {
    std::vector<T> distinct;
    std::vector<uint16_t> indices(values_.size());
    absl::flat_hash_map<T, uint16_t> known;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (i > 0 && values_[i] == values_[i - 1]) {
        indices[i] = indices[i - 1];
        continue;
      }
      if (distinct.size() > std::numeric_limits<uint16_t>::max()) return;
      const auto [entry, is_new] =
          known.try_emplace(values_[i], distinct.size());
      if (is_new) distinct.push_back(values_[i]);
      indices[i] = entry->second;
    }
    values_ = std::move(distinct);
    indices_ = std::move(indices);
  }

  std::vector<T> values_;  // By tile, unless there are indices into them.
  std::vector<uint16_t> indices_;
};

}  // namespace tilewright
