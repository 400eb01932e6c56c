#include "simulator/strided_copy.h"

#include <cstring>

namespace tilewright {
namespace {

// Most runs are a few vectors long, too short to pay for a call of memcpy.
template <int64_t kChunk>
void CopyRuns(absl::Span<const Loop> nest, int64_t width, const std::byte* from,
              std::byte* to) {
  const int64_t last = nest.back().count * width - kChunk;
  ForEachRow(nest, 0, 0, [&](int64_t read, int64_t write) {
    const std::byte* source = from + read * width;
    std::byte* target = to + write * width;
    for (int64_t at = 0; at < last; at += kChunk)
      std::memcpy(target + at, source + at, kChunk);
    std::memcpy(target + last, source + last, kChunk);
  });
}

template <int64_t kWidth>
void CopyElements(absl::Span<const Loop> nest, const std::byte* from,
                  std::byte* to) {
  const Loop row = nest.back();
  ForEachRow(nest, 0, 0, [&](int64_t read, int64_t write) {
    for (int64_t i = 0; i < row.count; ++i, read += row.from, write += row.to) {
      std::memcpy(to + write * kWidth, from + read * kWidth, kWidth);
    }
  });
}

}  // namespace

void StridedCopy(absl::Span<const Loop> nest, int64_t width,
                 const std::byte* from, std::byte* to) {
  const Loop row = nest.back();
  const int64_t run = row.from == 1 && row.to == 1 ? row.count * width : 0;
  if (run > 256) {
    ForEachRow(nest, 0, 0, [&](int64_t read, int64_t write) {
      std::memcpy(to + write * width, from + read * width, run);
    });
  } else if (run >= 32) {
    CopyRuns<32>(nest, width, from, to);
  } else if (run >= 16) {
    CopyRuns<16>(nest, width, from, to);
  } else if (width == 4) {
    CopyElements<4>(nest, from, to);
  } else if (width == 2) {
    CopyElements<2>(nest, from, to);
  } else if (width == 8) {
    CopyElements<8>(nest, from, to);
  } else {
    CopyElements<1>(nest, from, to);
  }
}

}  // namespace tilewright
