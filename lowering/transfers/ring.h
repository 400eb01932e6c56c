// A ring allocator, for buffers that are freed in the order that they came.

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

#include "support/arithmetic.h"

namespace tilewright {

template <typename Owner>
class Ring {
 public:
  Ring(int64_t first, int64_t bytes) : first_(first), bytes_(bytes) {}

  bool CanHold(int64_t bytes) const { return bytes <= bytes_; }

  // The owners, oldest first.
  size_t size() const { return held_.size(); }
  Owner& operator[](size_t i) { return held_[i].owner; }

  // How many of the oldest must go to make room for `bytes`.
  size_t InTheWay(int64_t bytes) const {
    size_t count = 0;
    while (count < held_.size() &&
           held_[count].position < PositionOf(bytes) + bytes - bytes_)
      ++count;
    return count;
  }

  // Drops those, and returns the new buffer's address.
  int64_t Add(int64_t bytes, Owner owner) {
    held_.erase(held_.begin(), held_.begin() + InTheWay(bytes));
    const int64_t position = PositionOf(bytes);
    held_.push_back({position, owner});
    end_ = position + bytes;
    return first_ + position % bytes_;
  }

 private:
  struct Held {
    int64_t position;  // It counts on, past the end of the ring.
    Owner owner;
  };

  // A buffer doesn't wrap around.
  int64_t PositionOf(int64_t bytes) const {
    return end_ % bytes_ + bytes <= bytes_ ? end_ : RoundUp(end_, bytes_);
  }

  int64_t first_;
  int64_t bytes_;
  int64_t end_ = 0;
  std::deque<Held> held_;
};

}  // namespace tilewright
