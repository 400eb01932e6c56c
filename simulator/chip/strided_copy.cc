#include "simulator/chip/strided_copy.h"

#include <xmmintrin.h>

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

// For words whose inner loop reads with a stride, and whose next loop doesn't.
void Transpose(Loop across, Loop row, const float* from, float* to) {
  const int64_t rows = across.count & ~3;
  const int64_t columns = row.count & ~3;
  // Four passes read a cache line of every column, and ask for a later one.
  constexpr int64_t kLine = 16;
  for (int64_t r = 0; r < rows; r += 4) {
    for (int64_t c = 0; c < columns; c += 4) {
      const float* source = from + r + c * row.from;
      __builtin_prefetch(source + r % kLine / 4 * row.from + 4 * kLine);
      __m128 a = _mm_loadu_ps(source);
      __m128 b = _mm_loadu_ps(source + row.from);
      __m128 d = _mm_loadu_ps(source + 2 * row.from);
      __m128 e = _mm_loadu_ps(source + 3 * row.from);
      _MM_TRANSPOSE4_PS(a, b, d, e);
      float* target = to + r * across.to + c;
      _mm_storeu_ps(target, a);
      _mm_storeu_ps(target + across.to, b);
      _mm_storeu_ps(target + 2 * across.to, d);
      _mm_storeu_ps(target + 3 * across.to, e);
    }
  }
  for (int64_t r = columns == row.count ? rows : 0; r < across.count; ++r) {
    for (int64_t c = r < rows ? columns : 0; c < row.count; ++c)
      std::memcpy(to + r * across.to + c, from + r + c * row.from,
                  sizeof(float));
  }
}

template <typename Word>
void CopyElements(absl::Span<const Loop> nest, const std::byte* from,
                  std::byte* to) {
  constexpr int64_t kWidth = sizeof(Word);
  const Loop row = nest.back();
  if (row.from == 0 && row.to == 1) {
    return ForEachRow(nest, 0, 0, [&](int64_t read, int64_t write) {
      Word word = 0;
      std::memcpy(&word, from + read * kWidth, kWidth);
      for (int64_t i = 0; i < row.count; ++i)
        std::memcpy(to + (write + i) * kWidth, &word, kWidth);
    });
  }
  if (kWidth == sizeof(float) && nest.size() > 1 && row.to == 1 &&
      row.count >= 4) {
    const Loop across = nest[nest.size() - 2];
    if (across.from == 1 && across.count >= 4) {
      return ForEachRow(
          nest.first(nest.size() - 1), 0, 0, [&](int64_t read, int64_t write) {
            Transpose(across, row, reinterpret_cast<const float*>(from) + read,
                      reinterpret_cast<float*>(to) + write);
          });
    }
  }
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
    CopyElements<uint32_t>(nest, from, to);
  } else if (width == 2) {
    CopyElements<uint16_t>(nest, from, to);
  } else if (width == 8) {
    CopyElements<uint64_t>(nest, from, to);
  } else {
    CopyElements<uint8_t>(nest, from, to);
  }
}

}  // namespace tilewright
