#include "simulator/chip/strided_copy.h"

#include <emmintrin.h>

#include <algorithm>
#include <cstring>

namespace tilewright {
namespace {

// Most runs are a few vectors long, too short to pay for a call of memcpy. This
// is for those of one to two chunks.
template <int64_t kChunk>
void CopyRun(const std::byte* from, std::byte* to, int64_t bytes) {
  std::memcpy(to, from, kChunk);
  if (bytes > kChunk)
    std::memcpy(to + bytes - kChunk, from + bytes - kChunk, kChunk);
}

void CopyLongRun(const std::byte* from, std::byte* to, int64_t bytes) {
  std::memcpy(to, from, bytes);
}

template <auto kCopyRun>
void CopyRuns(absl::Span<const Loop> nest, int64_t width, const std::byte* from,
              std::byte* to) {
  const int64_t bytes = nest.back().count * width;
  if (nest.size() == 1) return kCopyRun(from, to, bytes);
  const Loop outer = nest.front();
  for (int64_t i = 0; i < outer.count; ++i) {
    const std::byte* source = from + i * outer.from * width;
    std::byte* target = to + i * outer.to * width;
    if (nest.size() == 2) {
      kCopyRun(source, target, bytes);
    } else {
      CopyRuns<kCopyRun>(nest.subspan(1), width, source, target);
    }
  }
}

template <typename Word>
constexpr int64_t kLanes = sizeof(__m128i) / sizeof(Word);

// Transposes a square of one vector a row, by shuffling its halves like cards.
template <typename Word>
void TransposeSquare(const Word* from, int64_t from_stride, Word* to,
                     int64_t to_stride) {
  constexpr int64_t kHalf = kLanes<Word> / 2;
  __m128i rows[2 * kHalf];
#pragma GCC unroll 16
  for (int64_t i = 0; i < 2 * kHalf; ++i)
    std::memcpy(&rows[i], from + i * from_stride, sizeof(__m128i));
#pragma GCC unroll 4
  for (int64_t round = 1; round <= kHalf; round *= 2) {
    __m128i next[2 * kHalf];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kHalf; ++i) {
      const __m128i a = rows[i];
      const __m128i b = rows[i + kHalf];
      next[2 * i] = sizeof(Word) == 1   ? _mm_unpacklo_epi8(a, b)
                    : sizeof(Word) == 2 ? _mm_unpacklo_epi16(a, b)
                    : sizeof(Word) == 4 ? _mm_unpacklo_epi32(a, b)
                                        : _mm_unpacklo_epi64(a, b);
      next[2 * i + 1] = sizeof(Word) == 1   ? _mm_unpackhi_epi8(a, b)
                        : sizeof(Word) == 2 ? _mm_unpackhi_epi16(a, b)
                        : sizeof(Word) == 4 ? _mm_unpackhi_epi32(a, b)
                                            : _mm_unpackhi_epi64(a, b);
    }
    std::ranges::copy(next, rows);
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < 2 * kHalf; ++i)
    std::memcpy(to + i * to_stride, &rows[i], sizeof(__m128i));
}

// For a `row` that reads with a longer stride than the loop `across` it. The
// source is the one that is seldom in cache, so this goes along its lines, a
// band of them at a time.
template <typename Word>
void Transpose(Loop across, Loop row, const Word* from, Word* to) {
  constexpr int64_t kBand = kLanes<Word>;
  constexpr int64_t kLine = 64 / sizeof(Word);
  constexpr int64_t kAhead = 16;
  const int64_t length = across.count * across.from;
  int64_t first = 0;
  for (; first + kBand <= row.count; first += kBand) {
    const Word* band = from + first * row.from;
    for (int64_t i = kAhead; i < kAhead + kBand && first + i < row.count; ++i) {
      for (int64_t at = 0; at < std::min(length + kLine - 1, 8 * kLine);
           at += kLine)
        __builtin_prefetch(band + i * row.from + at, /*rw=*/0, /*locality=*/2);
    }
    int64_t at = 0;
    for (; across.from == 1 && at + kBand <= across.count; at += kBand)
      TransposeSquare(band + at, row.from, to + at * across.to + first,
                      across.to);
    for (; at < across.count; ++at) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kBand; ++i) {
        std::memcpy(to + at * across.to + first + i,
                    band + at * across.from + i * row.from, sizeof(Word));
      }
    }
  }
  for (; first < row.count; ++first) {
    for (int64_t at = 0; at < across.count; ++at) {
      std::memcpy(to + at * across.to + first,
                  from + at * across.from + first * row.from, sizeof(Word));
    }
  }
}

template <typename Word>
void CopyElements(absl::Span<const Loop> nest, int64_t /*width*/,
                  const std::byte* from, std::byte* to) {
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
  if (nest.size() > 1 && row.to == 1) {
    const Loop across = nest[nest.size() - 2];
    if (across.from > 0 && across.from < row.from && across.count >= 4) {
      return ForEachRow(
          nest.first(nest.size() - 1), 0, 0, [&](int64_t read, int64_t write) {
            Transpose(across, row, reinterpret_cast<const Word*>(from) + read,
                      reinterpret_cast<Word*>(to) + write);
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

Copier CopierFor(absl::Span<const Loop> nest, int64_t width) {
  const Loop row = nest.back();
  const int64_t run = row.from == 1 && row.to == 1 ? row.count * width : 0;
  if (run > 128) return CopyRuns<CopyLongRun>;
  if (run >= 64) return CopyRuns<CopyRun<64>>;
  if (run >= 32) return CopyRuns<CopyRun<32>>;
  if (run >= 16) return CopyRuns<CopyRun<16>>;
  if (run >= 8) return CopyRuns<CopyRun<8>>;
  if (run >= 4) return CopyRuns<CopyRun<4>>;
  return width == 8   ? CopyElements<uint64_t>
         : width == 4 ? CopyElements<uint32_t>
         : width == 2 ? CopyElements<uint16_t>
                      : CopyElements<uint8_t>;
}

}  // namespace tilewright
