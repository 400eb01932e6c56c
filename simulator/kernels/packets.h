// The vectors of this build's instruction set. A part of kernels.cc.

#pragma once

#include <immintrin.h>

#include "Eigen/Core"

namespace tilewright {
namespace {

namespace simd = Eigen::internal;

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

}  // namespace
}  // namespace tilewright
