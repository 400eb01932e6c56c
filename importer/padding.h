// How training gives a fixed shape to x[mask]. The picked rows come first, and
// copies of the first of them fill the tensor up to the mask's size. With
// x = [5, 6, 7] and mask = [0, 1, 1], the result is [6, 7, 6], with a count
// of 2. This is the record of such tensors. importer/padded_ops.h computes with
// them.

#pragma once

#include <cstdint>
#include <map>

#include "ir/compose.h"

namespace tilewright::importer {

// What one mask picked.
struct Selection {
  Value count;           // An i64 scalar.
  int64_t capacity = 0;  // At least 2, so that its axis stands out in a shape.
};

// How many of `size` positions are real.
inline Value RealSize(const Selection& selection, int64_t size) {
  const int64_t each = size / selection.capacity;
  return selection.count * static_cast<double>(each);
}

// Along `axis`, only the first count / capacity of a tensor is real.
struct Padded {
  int64_t axis = 0;
  Selection selection;
};

// A small tensor that is computed from a count, such as a padded tensor's
// shape: what it is when the mask picks everything, and when it picks nothing.
struct Counted {
  Tensor full;
  Tensor empty;
  Selection selection;
};

struct Padding {
  std::map<ValueId, Padded> padded;
  std::map<ValueId, Counted> counted;

  bool Involves(Value x) const {
    return padded.contains(x.id()) || counted.contains(x.id());
  }
};

}  // namespace tilewright::importer
