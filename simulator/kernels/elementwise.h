// Functions of one element at a time. A part of kernels.cc.

#pragma once

#include <cstring>

#include "simulator/kernels/packets.h"
#include "unsupported/Eigen/SpecialFunctions"

namespace tilewright {
namespace {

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

}  // namespace
}  // namespace tilewright
