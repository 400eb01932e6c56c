// Copies elements as a device stores them. Those under 8 bits share bytes, the
// first in the low bits, so a place in memory is counted in bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "backend/program/nest.h"
#include "simulator/chip/strided_copy.h"

namespace tilewright {

// The place that lies `bit` bits after `start`.
template <typename Byte>
struct BitPlace {
  Byte* start;
  int64_t bit = 0;

  Byte* byte() const { return start + (bit >> 3); }
};
using ReadPlace = BitPlace<const std::byte>;
using WritePlace = BitPlace<std::byte>;

// For `bits` of 2 or 4. It changes no other bits of the bytes that it writes.
void CopySubBytes(absl::Span<const Loop> nest, int64_t bits, ReadPlace from,
                  WritePlace to);

// `bits` are those of an element.
inline void PackedCopy(absl::Span<const Loop> nest, int64_t bits,
                       ReadPlace from, WritePlace to) {
  if (bits < 8) return CopySubBytes(nest, bits, from, to);
  StridedCopy(nest, bits / 8, from.byte(), to.byte());
}

// These convert `count` elements of 2 or 4 bits to and from one in each byte.
void SpreadToBytes(ReadPlace from, int64_t bits, int64_t count, std::byte* to);
void PackFromBytes(const std::byte* from, int64_t bits, int64_t count,
                   WritePlace to);

}  // namespace tilewright
