// Compiled for each instruction set, with TW_KERNELS naming the table and with
// Eigen's namespace renamed. Otherwise the linker could keep one build's copy
// of an inline function for all of them.

#include "simulator/kernels/kernels.h"

#include <immintrin.h>

#include <cstring>

#include "Eigen/Core"
#include "unsupported/Eigen/SpecialFunctions"

#ifndef TW_KERNELS
#define TW_KERNELS kBaselineKernels
#define TW_KERNELS_NAME "baseline"
#endif

namespace tilewright {
namespace {

namespace simd = Eigen::internal;
using Args = ProductArgs<float>;

// The packet of kLanes floats. One lane is a plain float.
template <int kLanes>
struct PacketOf {
  using Type = simd::find_packet_by_size<float, kLanes>::type;
};
template <>
struct PacketOf<1> {
  using Type = float;
};
constexpr int kWidest = simd::packet_traits<float>::size;
constexpr int Narrower(int lanes) { return lanes > 4 ? lanes / 2 : 1; }

template <typename Packet>
Packet Start(const Args& a, const float* y) {
  if (a.adds) return simd::ploadu<Packet>(y);
  __builtin_prefetch(y, /*rw=*/1);
  return simd::pset1<Packet>(0);
}

// To f16 and back.
#ifdef __AVX512F__
__m512 Halved(__m512 x) {
  return _mm512_cvtph_ps(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(__F16C__)
__m256 Halved(__m256 x) {
  return _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
#else
__m128 Halved(__m128 x) {
  for (int i = 0; i < 4; ++i) x[i] = static_cast<float>(Eigen::half(x[i]));
  return x;
}
#endif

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

using Wide = PacketOf<kWidest>::Type;

template <auto kFn>
void Elementwise(const float* a, const float* b, float* y, int64_t count) {
  int64_t i = 0;
  for (; i + kWidest <= count; i += kWidest) {
    simd::pstoreu(y + i,
                  kFn(simd::ploadu<Wide>(a + i), simd::ploadu<Wide>(b + i)));
  }
  if (i == count) return;
  // Eigen's scalar functions round differently, so the tail gets a packet too.
  float tail[2][kWidest] = {};
  const size_t bytes = (count - i) * sizeof(float);
  std::memcpy(tail[0], a + i, bytes);
  std::memcpy(tail[1], b + i, bytes);
  simd::pstoreu(tail[0],
                kFn(simd::ploadu<Wide>(tail[0]), simd::ploadu<Wide>(tail[1])));
  std::memcpy(y + i, tail[0], bytes);
}

Wide Add(Wide a, Wide b) { return simd::padd(a, b); }
Wide Sub(Wide a, Wide b) { return simd::psub(a, b); }
Wide Mul(Wide a, Wide b) { return simd::pmul(a, b); }
Wide Div(Wide a, Wide b) { return simd::pdiv(a, b); }
Wide Max(Wide a, Wide b) { return simd::pmax<Eigen::PropagateNaN>(a, b); }
Wide Min(Wide a, Wide b) { return simd::pmin<Eigen::PropagateNaN>(a, b); }
Wide Sqrt(Wide a, Wide) { return simd::psqrt(a); }
Wide Exp(Wide a, Wide) { return simd::pexp(a); }
Wide Log(Wide a, Wide) { return simd::plog(a); }
Wide Tanh(Wide a, Wide) { return simd::ptanh(a); }
Wide Erf(Wide a, Wide) { return simd::perf(a); }
Wide Round(Wide a, Wide) { return simd::print(a); }
Wide Sigmoid(Wide a, Wide) {
  const Wide one = simd::pset1<Wide>(1);
  return simd::pdiv(one, simd::padd(one, simd::pexp(simd::pnegate(a))));
}

void Less(const float* a, const float* b, int64_t* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = a[i] < b[i] ? 1 : 0;
}

void Select(const int64_t* truths, const float* a, const float* b, float* y,
            int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const float yes = a[i];
    const float no = b[i];
    y[i] = truths[i] != 0 ? yes : no;
  }
}

#ifdef __AVX512F__
__mmask16 FirstLanes(int64_t count) {
  return count < 16 ? (1U << count) - 1 : 0xffff;
}
#endif

void FromHalf(const void* x, void* y, int64_t count) {
  const auto* from = static_cast<const Eigen::half*>(x);
  auto* to = static_cast<float*>(y);
  int64_t i = 0;
#ifdef __AVX512F__
  for (; i < count; i += 16) {
    const __mmask16 mask = FirstLanes(count - i);
    _mm512_mask_storeu_ps(
        to + i, mask,
        _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(mask, from + i)));
  }
#elif defined(__F16C__)
  for (; i + 8 <= count; i += 8) {
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128(
                                 reinterpret_cast<const __m128i*>(from + i))));
  }
#endif
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

void ToHalf(const void* x, void* y, int64_t count) {
  const auto* from = static_cast<const float*>(x);
  auto* to = static_cast<Eigen::half*>(y);
  int64_t i = 0;
#ifdef __AVX512F__
  for (; i < count; i += 16) {
    const __mmask16 mask = FirstLanes(count - i);
    _mm256_mask_storeu_epi16(
        to + i, mask,
        _mm512_cvtps_ph(_mm512_maskz_loadu_ps(mask, from + i),
                        _MM_FROUND_TO_NEAREST_INT));
  }
#elif defined(__F16C__)
  for (; i + 8 <= count; i += 8) {
    _mm_storeu_si128(
        reinterpret_cast<__m128i*>(to + i),
        _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  for (; i < count; ++i) to[i] = Eigen::half(from[i]);
}

void RoundToHalf(float* x, int64_t count) {
  int64_t i = 0;
#ifdef __AVX512F__
  for (; i < count; i += 16) {
    const __mmask16 mask = FirstLanes(count - i);
    const __m256i half = _mm512_cvtps_ph(_mm512_maskz_loadu_ps(mask, x + i),
                                         _MM_FROUND_TO_NEAREST_INT);
    _mm512_mask_storeu_ps(x + i, mask, _mm512_cvtph_ps(half));
  }
#elif defined(__F16C__)
  for (; i + 8 <= count; i += 8) {
    const __m128i half =
        _mm256_cvtps_ph(_mm256_loadu_ps(x + i), _MM_FROUND_TO_NEAREST_INT);
    _mm256_storeu_ps(x + i, _mm256_cvtph_ps(half));
  }
#endif
  for (; i < count; ++i) x[i] = static_cast<float>(Eigen::half(x[i]));
}

// A bf16 is the top half of an f32.
void FromBfloat(const void* x, void* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t bits = uint32_t{static_cast<const uint16_t*>(x)[i]} << 16;
    std::memcpy(static_cast<float*>(y) + i, &bits, sizeof(bits));
  }
}

void ToBfloat(const void* x, void* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, static_cast<const float*>(x) + i, sizeof(bits));
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    const uint32_t rounded = is_nan ? (bits & 0x80000000) | 0x7fc00000
                                    : bits + 0x7fff + (bits >> 16 & 1);
    static_cast<uint16_t*>(y)[i] = static_cast<uint16_t>(rounded >> 16);
  }
}

// Selects with masks, since a branch would keep a loop from being vectorised.
uint32_t Either(bool condition, uint32_t yes, uint32_t no) {
  const uint32_t mask = -static_cast<uint32_t>(condition);
  return (yes & mask) | (no & ~mask);
}

void ToByteFloat(const ByteFloat& format, const float* x, uint8_t* y,
                 int64_t count) {
  const ByteFloat type = format;
  const int dropped = 23 - type.mantissa_bits;
  const uint32_t least = (128 - type.bias) << 23;  // The least normal value.
  // Adding this leaves a subnormal value's code in the lowest bits.
  const uint32_t aligner = least + (dropped << 23);
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = __builtin_bit_cast(uint32_t, x[i]);
    const uint32_t size = bits & 0x7fffffff;
    const uint32_t normal = (size - least + (1U << 23) + (1U << (dropped - 1)) -
                             1 + (size >> dropped & 1)) >>
                            dropped;
    const uint32_t subnormal =
        __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, size) +
                                         __builtin_bit_cast(float, aligner)) -
        aligner;
    uint32_t code = Either(size < least, subnormal, normal);
    code = Either(code > type.largest, type.overflow, code);
    code = Either(size > 0x7f800000, type.nan, code);
    const bool has_sign = (code | uint32_t{type.has_negative_zero}) != 0;
    y[i] = static_cast<uint8_t>(code | Either(has_sign, bits >> 24 & 0x80, 0));
  }
}

void FromByteFloat(const ByteFloat& format, const uint8_t* __restrict x,
                   float* __restrict y, int64_t count) {
  const ByteFloat type = format;
  const int shift = 23 - type.mantissa_bits;
  const uint32_t rebias = (127 - type.bias) << 23;
  const uint32_t least = rebias + (1U << 23);  // The least normal value.
  const uint32_t infinity = type.overflow != type.nan ? type.overflow : ~0U;
  const uint32_t lone_nan = type.has_negative_zero ? ~0U : 0x80;
  int64_t i = 0;
#ifdef __AVX512F__
  // With four bits of exponent, a code is an f16 that lacks a factor.
  const __m512 factor =
      _mm512_set1_ps(__builtin_bit_cast(float, (142 - type.bias) << 23));
  for (; type.mantissa_bits == 3 && i < count; i += 16) {
    const __mmask16 mask = FirstLanes(count - i);
    const __m256i code =
        _mm256_cvtepi8_epi16(_mm_maskz_loadu_epi8(mask, x + i));
    const __m256i half = _mm256_andnot_si256(_mm256_set1_epi16(0x4000),
                                             _mm256_slli_epi16(code, 7));
    const __mmask16 is_nan = _mm256_cmpeq_epi16_mask(
        _mm256_and_si256(
            code, _mm256_set1_epi16(static_cast<int16_t>(type.nan | 0x7f))),
        _mm256_set1_epi16(static_cast<int16_t>(type.nan)));
    const __m256i marked = _mm256_mask_add_epi16(
        half, is_nan, _mm256_and_si256(half, _mm256_set1_epi16(INT16_MIN)),
        _mm256_set1_epi16(0x7e00));
    _mm512_mask_storeu_ps(y + i, mask,
                          _mm512_mul_ps(_mm512_cvtph_ps(marked), factor));
  }
#endif
  for (; i < count; ++i) {
    const uint32_t code = x[i];
    const uint32_t size = code & 0x7f;
    const uint32_t normal = (size << shift) + rebias;
    const auto subnormal = __builtin_bit_cast(
        uint32_t, __builtin_bit_cast(float, (size << shift) + least) -
                      __builtin_bit_cast(float, least));
    uint32_t bits = Either(normal < least, subnormal, normal);
    bits = Either(size > type.largest, 0x7fc00000, bits);
    bits = Either(code == lone_nan, 0x7fc00000, bits);
    bits = Either(size == infinity, 0x7f800000, bits);
    y[i] = __builtin_bit_cast(float, bits | (code & 0x80) << 24);
  }
}

void ToBlockUnits(const float* __restrict x,
                  const uint8_t* __restrict exponents, int bits,
                  float* __restrict y, int64_t count) {
  const float unit = static_cast<float>(1 << bits) * 0x1p-24F;
  const uint32_t largest = ((1U << bits) - 1) << (24 - bits);
  for (int64_t i = 0; i < count; ++i) {
    const auto value = __builtin_bit_cast(uint32_t, x[i]);
    const uint32_t own = value >> 23 & 0xff;
    const uint32_t shift = exponents[i] - own;
    const uint32_t aligned =
        Either(own == 0, 0, (value & 0x7fffff) | 1U << 23) >>
        Either(shift > 31, 31, shift);
    const float size = static_cast<float>(static_cast<int32_t>(
                           Either(aligned > largest, largest, aligned))) *
                       unit;
    y[i] = __builtin_bit_cast(
        float, __builtin_bit_cast(uint32_t, size) | (value & 0x80000000));
  }
}

template <int kLanes>
void RepeatBy(const float* x, int64_t run, float* y, int64_t count) {
  if constexpr (kLanes > 1) {
    if (run < kLanes) return RepeatBy<Narrower(kLanes)>(x, run, y, count);
  }
  for (int64_t i = 0; i < count; ++i, y += run) {
    const auto value = simd::pset1<typename PacketOf<kLanes>::Type>(x[i]);
    for (int64_t at = 0; at < run - kLanes; at += kLanes)
      simd::pstoreu(y + at, value);
    simd::pstoreu(y + run - kLanes, value);
  }
}

template <typename Visitor>
void WithWord(int64_t width, Visitor visit) {
  if (width == 1) return visit(uint8_t{});
  if (width == 2) return visit(uint16_t{});
  visit(uint32_t{});
}

void LoadIntegers(const void* x, int64_t width, int64_t sign, int64_t* y,
                  int64_t count) {
  WithWord(width, [=]<typename Word>(Word) {
    const int64_t end = count;
    const int64_t top = sign;
    const auto* __restrict from = static_cast<const Word*>(x);
    int64_t* __restrict to = y;
    for (int64_t i = 0; i < end; ++i) to[i] = (from[i] ^ top) - top;
  });
}

void StoreIntegers(const int64_t* x, int64_t width, int64_t mask, void* y,
                   int64_t count) {
  WithWord(width, [=]<typename Word>(Word) {
    const int64_t end = count;
    const int64_t kept = mask;
    const int64_t* from = x;
    auto* to = static_cast<Word*>(y);
    for (int64_t i = 0; i < end; ++i) to[i] = static_cast<Word>(from[i] & kept);
  });
}

void Wrap(int64_t* x, int64_t mask, int64_t sign, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x[i] = ((x[i] & mask) ^ sign) - sign;
}

void CodesToFloats(const uint8_t* __restrict x, int32_t sign, int32_t zero,
                   float* __restrict y, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    y[i] = static_cast<float>((x[i] ^ sign) - sign - zero);
}

void IntegersToFloats(const int64_t* x, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>(x[i]);
}

bool FloatsToIntegers(const float* x, bool adds, int64_t* y, int64_t count) {
  constexpr uint32_t kLimit = 0x4f000000;  // 2^31.
  uint32_t most = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t size = __builtin_bit_cast(uint32_t, x[i]) & 0x7fffffff;
    most = size > most ? size : most;
  }
  if (most >= kLimit) return false;
  if (adds) {
    for (int64_t i = 0; i < count; ++i) y[i] += static_cast<int32_t>(x[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<int32_t>(x[i]);
  }
  return true;
}

}  // namespace

constinit const Kernels TW_KERNELS = {
    .name = TW_KERNELS_NAME,
    .matrix = Matrix,
    .matrix_in_halves = MatrixInHalves,
    .depthwise = [](const Args& a) { DepthwiseFrom<kWidest>(a, 0); },
    .add_rows = AddRows,
    .add = Elementwise<Add>,
    .sub = Elementwise<Sub>,
    .mul = Elementwise<Mul>,
    .div = Elementwise<Div>,
    .max = Elementwise<Max>,
    .min = Elementwise<Min>,
    .sqrt = Elementwise<Sqrt>,
    .exp = Elementwise<Exp>,
    .log = Elementwise<Log>,
    .sigmoid = Elementwise<Sigmoid>,
    .tanh = Elementwise<Tanh>,
    .erf = Elementwise<Erf>,
    .round = Elementwise<Round>,
    .less = Less,
    .select = Select,
    .from_half = FromHalf,
    .to_half = ToHalf,
    .round_to_half = RoundToHalf,
    .from_bfloat = FromBfloat,
    .to_bfloat = ToBfloat,
    .to_byte_float = ToByteFloat,
    .from_byte_float = FromByteFloat,
    .to_block_units = ToBlockUnits,
    .repeat = RepeatBy<kWidest>,
    .load_integers = LoadIntegers,
    .store_integers = StoreIntegers,
    .wrap = Wrap,
    .codes_to_floats = CodesToFloats,
    .integers_to_floats = IntegersToFloats,
    .floats_to_integers = FloatsToIntegers,
};

}  // namespace tilewright
