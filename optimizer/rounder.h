// Rounds updated weights and optimizer state to their storage types, optionally
// with stochastic rounding.

#pragma once

#include <cstdint>
#include <optional>

#include "ir/builder.h"

namespace tilewright {

class Rounder {
 public:
  // With a key, a u64 scalar, f32 goes to 16 bits stochastically, and each such
  // call has random numbers of its own. Otherwise values go to the nearest.
  explicit Rounder(std::optional<Value> key) : key_(key) {}

  Value Round(Value x, DType to);

 private:
  std::optional<Value> key_;
  uint64_t calls_ = 0;
};

}  // namespace tilewright
