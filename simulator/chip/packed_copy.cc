#include "simulator/chip/packed_copy.h"

#include <algorithm>

namespace tilewright {
namespace {

std::byte MaskOf(int64_t bits) { return std::byte((1 << bits) - 1); }

std::byte Get(ReadPlace at, int64_t bits) {
  return *at.byte() >> (at.bit & 7) & MaskOf(bits);
}

void Put(WritePlace at, int64_t bits, std::byte value) {
  *at.byte() = (*at.byte() & ~(MaskOf(bits) << (at.bit & 7))) |
               (value & MaskOf(bits)) << (at.bit & 7);
}

}  // namespace

void CopySubBytes(absl::Span<const Loop> nest, int64_t bits, ReadPlace from,
                  WritePlace to) {
  const Loop row = nest.back();
  // Runs of whole bytes are copied as such.
  Nest bytes(nest.begin(), nest.end());
  int64_t edges = from.bit | to.bit | row.count * bits;
  bytes.back().count = row.count * bits / 8;
  for (Loop& loop : absl::MakeSpan(bytes).first(bytes.size() - 1)) {
    edges |= loop.from * bits | loop.to * bits;
    loop = {loop.count, loop.from * bits / 8, loop.to * bits / 8};
  }
  if (row.from == 1 && row.to == 1 && (edges & 7) == 0)
    return StridedCopy(bytes, 1, from.byte(), to.byte());
  ForEachRow(nest, 0, 0, [&](int64_t read, int64_t write) {
    for (int64_t i = 0; i < row.count; ++i, read += row.from, write += row.to) {
      Put({to.start, to.bit + write * bits}, bits,
          Get({from.start, from.bit + read * bits}, bits));
    }
  });
}

void SpreadToBytes(ReadPlace from, int64_t bits, int64_t count, std::byte* to) {
  int64_t done = 0;
  if (bits == 4 && (from.bit & 7) == 0) {
    const std::byte* __restrict pairs = from.byte();
    for (int64_t i = 0; i < count / 2; ++i) {
      to[2 * i] = pairs[i] & MaskOf(4);
      to[2 * i + 1] = pairs[i] >> 4;
    }
    done = count / 2 * 2;
  }
  for (; done < count; ++done)
    to[done] = Get({from.start, from.bit + done * bits}, bits);
}

void PackFromBytes(const std::byte* from, int64_t bits, int64_t count,
                   WritePlace to) {
  int64_t done = 0;
  if (bits == 4 && (to.bit & 7) == 0) {
    std::byte* __restrict pairs = to.byte();
    for (int64_t i = 0; i < count / 2; ++i)
      pairs[i] = (from[2 * i] & MaskOf(4)) | from[2 * i + 1] << 4;
    done = count / 2 * 2;
  }
  for (; done < count; ++done)
    Put({to.start, to.bit + done * bits}, bits, from[done]);
}

}  // namespace tilewright
