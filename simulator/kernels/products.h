// Sums of products, and sums of rows. A part of kernels.cc.

#pragma once

#include <immintrin.h>

#include <cstring>

#include "simulator/kernels/kernels.h"
#include "simulator/kernels/packets.h"

namespace tilewright {
namespace {

using Args = ProductArgs<float>;

template <typename Packet>
Packet Start(const Args& a, const float* y) {
  if (a.adds) return simd::ploadu<Packet>(y);
  __builtin_prefetch(y, /*rw=*/1);
  return simd::pset1<Packet>(0);
}

// Keeps kRows by kPackets sums in registers through every tap. With kHalves, it
// rounds them after each `block` of a tap's terms.
template <int kLanes, int kPackets, int kRows, bool kHalves>
void MatrixTile(const Args& a, int64_t row, int64_t column, int64_t block) {
  using Packet = PacketOf<kLanes>::Type;
  Packet sums[kRows][kPackets];
  float* y = a.y + row * a.y_stride + column;
#pragma GCC unroll 16
  for (int64_t i = 0; i < int64_t{kRows} * kPackets; ++i) {
    sums[i / kPackets][i % kPackets] =
        Start<Packet>(a, y + i / kPackets * a.y_stride + i % kPackets * kLanes);
  }
  const float* x[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) x[r] = a.x + a.row_offsets[row + r];
  for (int64_t tap = 0; tap < a.taps; ++tap) {
    const float* w = a.w + tap * a.w_stride + column;
    const int64_t end = a.tap_offsets[tap] + a.in;
    for (int64_t k = a.tap_offsets[tap]; k < end;) {
      const int64_t stop = kHalves && k + block < end ? k + block : end;
      for (; k < stop; ++k, w += a.out) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < int64_t{kRows} * kPackets; ++i) {
          Packet& sum = sums[i / kPackets][i % kPackets];
          sum =
              simd::pmadd(simd::pset1<Packet>(x[i / kPackets][k]),
                          simd::ploadu<Packet>(w + i % kPackets * kLanes), sum);
        }
      }
      if constexpr (kHalves) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < int64_t{kRows} * kPackets; ++i)
          sums[i / kPackets][i % kPackets] =
              Halved(sums[i / kPackets][i % kPackets]);
      }
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < int64_t{kRows} * kPackets; ++i) {
    simd::pstoreu(y + i / kPackets * a.y_stride + i % kPackets * kLanes,
                  sums[i / kPackets][i % kPackets]);
  }
}

template <int kLanes, int kPackets, int kRows, bool kHalves = false>
void MatrixPanel(const Args& a, int64_t row, int64_t column,
                 int64_t block = 0) {
  for (; row + kRows <= a.rows; row += kRows)
    MatrixTile<kLanes, kPackets, kRows, kHalves>(a, row, column, block);
  if constexpr (kRows > 1) {
    MatrixPanel<kLanes, kPackets, (kRows > 4 ? 4 : kRows - 1), kHalves>(
        a, row, column, block);
  }
}

void MatrixInHalves(const Args& a, int64_t block) {
  for (int64_t column = 0; column < a.out; column += kWidest)
    MatrixPanel<kWidest, 1, 8, true>(a, 0, column, block);
}

#ifdef __AVX2__
// Many plans give a tile just eight columns, which is half of an AVX-512
// vector. So each column gets two lanes, for its even and its odd terms. AVX2
// adds in the same order, and gives the same bits.
struct Pairs {
#ifdef __AVX512F__
  static constexpr int kRows = 8;
  static Pairs Of(__m256 even, __m256 odd) {
    return {
        _mm512_permutex2var_ps(_mm512_castps256_ps512(even),
                               _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4,
                                                 20, 5, 21, 6, 22, 7, 23),
                               _mm512_castps256_ps512(odd))};
  }
  void AddBoth(const float* x, const Pairs& w) {
    double both = 0;
    std::memcpy(&both, x, sizeof(both));
    lanes =
        _mm512_fmadd_ps(_mm512_castpd_ps(_mm512_set1_pd(both)), w.lanes, lanes);
  }
  void AddEven(const float* x, const Pairs& w) {
    lanes = _mm512_mask3_fmadd_ps(_mm512_set1_ps(*x), w.lanes, lanes, 0x5555);
  }
  __m256 Total() const {
    const __m512 sums = _mm512_add_ps(lanes, _mm512_movehdup_ps(lanes));
    return _mm512_castps512_ps256(_mm512_permutexvar_ps(
        _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 0, 0, 0, 0, 0, 0, 0, 0),
        sums));
  }

  __m512 lanes;
#else
  static constexpr int kRows = 6;
  static Pairs Of(__m256 even, __m256 odd) { return {even, odd}; }
  void AddBoth(const float* x, const Pairs& w) {
    AddEven(x, w);
    odd = _mm256_fmadd_ps(_mm256_set1_ps(x[1]), w.odd, odd);
  }
  void AddEven(const float* x, const Pairs& w) {
    even = _mm256_fmadd_ps(_mm256_set1_ps(*x), w.even, even);
  }
  __m256 Total() const { return _mm256_add_ps(even, odd); }

  __m256 even;
  __m256 odd;
#endif
};

// Takes eight columns, or with kFewer those that are left.
template <int kRows, bool kFewer>
void EightColumns(const Args& a, int64_t row, int64_t column) {
  const __m256i mask =
      _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(a.out - column)),
                         _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  auto load = [&](const float* from) {
    return kFewer ? _mm256_maskload_ps(from, mask) : _mm256_loadu_ps(from);
  };
  for (; row + kRows <= a.rows; row += kRows) {
    Pairs sums[kRows];
    const float* x[kRows];
    float* y = a.y + row * a.y_stride + column;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      x[r] = a.x + a.row_offsets[row + r];
      sums[r] = Pairs::Of(_mm256_setzero_ps(), _mm256_setzero_ps());
      __builtin_prefetch(y + r * a.y_stride, /*rw=*/1);
    }
    for (int64_t tap = 0; tap < a.taps; ++tap) {
      const float* w = a.w + tap * a.w_stride + column;
      int64_t k = a.tap_offsets[tap];
      const int64_t last = k + a.in - 1;
      for (; k < last; k += 2, w += 2 * a.out) {
        const Pairs weights = Pairs::Of(load(w), load(w + a.out));
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) sums[r].AddBoth(x[r] + k, weights);
      }
      if (k > last) continue;
      const Pairs weights = Pairs::Of(load(w), _mm256_setzero_ps());
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) sums[r].AddEven(x[r] + k, weights);
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r, y += a.y_stride) {
      __m256 total = sums[r].Total();
      if (a.adds) total = _mm256_add_ps(load(y), total);
      kFewer ? _mm256_maskstore_ps(y, mask, total) : _mm256_storeu_ps(y, total);
    }
  }
  if constexpr (kRows > 1)
    EightColumns<(kRows > 4 ? 4 : kRows - 1), kFewer>(a, row, column);
}

// The last columns, which are fewer than two of the widest vectors.
void LastColumns(const Args& a, int64_t column) {
  if (kWidest > 8 && column + kWidest <= a.out) {
    MatrixPanel<kWidest, 1, 8>(a, 0, column);
    column += kWidest;
  }
  for (; column + 8 <= a.out; column += 8)
    EightColumns<Pairs::kRows, false>(a, 0, column);
  if (column < a.out) EightColumns<Pairs::kRows, true>(a, 0, column);
}
#else
void LastColumns(const Args& a, int64_t column) {
  for (; column + kWidest <= a.out; column += kWidest)
    MatrixPanel<kWidest, 1, 8>(a, 0, column);
  for (; column < a.out; ++column) MatrixPanel<1, 1, 8>(a, 0, column);
}
#endif

// One row has too few sums to hide the latency of a multiply-add, so this takes
// the terms in several chains. A short row of weights is read as a whole
// packet, which runs on into the next row, and the spare lanes are dropped.
void MatrixOfOneRow(const Args& a) {
  using Packet = PacketOf<kWidest>::Type;
  constexpr int64_t kChains = 4;
  const float* x = a.x + a.row_offsets[0] + a.tap_offsets[0];
  for (int64_t column = 0; column < a.out; column += kWidest) {
    const int64_t width = a.out - column < kWidest ? a.out - column : kWidest;
    const float* w = a.w + column;
    // The rows from which a packet can be read within the weights.
    const int64_t safe = a.in - (kWidest - width + a.out - 1) / a.out;
    Packet sums[kChains];
    for (Packet& sum : sums) sum = simd::pset1<Packet>(0);
    float lanes[kWidest] = {};
    for (int64_t first = 0; first < a.in; first += kChains) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kChains; ++i) {
        const int64_t k = first + i;
        const float* row = w + k * a.out;
        if (k >= safe) {
          if (k >= a.in) continue;
          row = static_cast<float*>(
              std::memcpy(lanes, row, width * sizeof(float)));
        }
        sums[i] = simd::pmadd(simd::pset1<Packet>(x[k]),
                              simd::ploadu<Packet>(row), sums[i]);
      }
    }
    simd::pstoreu(lanes, simd::padd(simd::padd(sums[0], sums[1]),
                                    simd::padd(sums[2], sums[3])));
    for (int64_t i = 0; i < width; ++i)
      a.y[column + i] = a.adds ? a.y[column + i] + lanes[i] : lanes[i];
  }
}

void Matrix(const Args& a) {
  constexpr int64_t kLongSum = 16;
  if (a.rows == 1 && a.taps == 1 && a.in >= kLongSum) return MatrixOfOneRow(a);
  constexpr int kPair = 2 * kWidest;
  int64_t column = 0;
  for (; column + kPair <= a.out; column += kPair)
    MatrixPanel<kWidest, 2, 6>(a, 0, column);
  LastColumns(a, column);
}

template <int kLanes>
void DepthwiseFrom(const Args& a, int64_t column) {
  using Packet = PacketOf<kLanes>::Type;
  for (; column + kLanes <= a.out; column += kLanes) {
    for (int64_t row = 0; row < a.rows; ++row) {
      const float* x = a.x + a.row_offsets[row] + column;
      float* y = a.y + row * a.y_stride + column;
      auto sum = Start<Packet>(a, y);
      for (int64_t tap = 0; tap < a.taps; ++tap) {
        sum = simd::pmadd(simd::ploadu<Packet>(x + a.tap_offsets[tap]),
                          simd::ploadu<Packet>(a.w + tap * a.w_stride + column),
                          sum);
      }
      simd::pstoreu(y, sum);
    }
  }
  if constexpr (kLanes > 1) DepthwiseFrom<Narrower(kLanes)>(a, column);
}

template <int kLanes>
void AddRowsFrom(const float* x, int64_t rows, int64_t length, float* y,
                 int64_t column) {
  using Packet = PacketOf<kLanes>::Type;
  for (; column + kLanes <= length; column += kLanes) {
    auto sum = simd::ploadu<Packet>(y + column);
    for (int64_t row = 0; row < rows; ++row)
      sum = simd::padd(sum, simd::ploadu<Packet>(x + row * length + column));
    simd::pstoreu(y + column, sum);
  }
  if constexpr (kLanes > 1)
    AddRowsFrom<Narrower(kLanes)>(x, rows, length, y, column);
}

void AddRows(const float* x, int64_t rows, int64_t length, float* y) {
  AddRowsFrom<kWidest>(x, rows, length, y, 0);
}

}  // namespace
}  // namespace tilewright
