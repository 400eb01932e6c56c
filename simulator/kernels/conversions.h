// Conversions between the stored types and those of arithmetic. A part of
// kernels.cc.

#pragma once

#include <immintrin.h>

#include <cstring>

#include "simulator/kernels/kernels.h"
#include "simulator/kernels/packets.h"

namespace tilewright {
namespace {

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
    _mm512_mask_storeu_ps(x + i, mask,
                          Halved(_mm512_maskz_loadu_ps(mask, x + i)));
  }
#elif defined(__F16C__)
  for (; i + 8 <= count; i += 8)
    _mm256_storeu_ps(x + i, Halved(_mm256_loadu_ps(x + i)));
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
}  // namespace tilewright
