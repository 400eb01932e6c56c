// The vertices' inner loops, vectorised with Eigen's SIMD packets. They are
// compiled once for each instruction set, so this header must define no code:
// the linker could pick, say, the AVX-512 copy for every build.

#pragma once

#include <cstdint>

namespace tilewright {

// Arguments of the conv and matmul kernels. Row r of the result is at `y + r *
// y_stride`. Tap (kernel position) t reads the input at `x + row_offsets[r] +
// tap_offsets[t]` and the weights at `w + t * w_stride`.
template <typename T>
struct ProductArgs {
  const T* x;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* tap_offsets;
  int64_t taps;
  const T* w;
  int64_t w_stride;
  int64_t in;
  int64_t out;
  T* y;
  int64_t y_stride;
  bool adds = true;  // Whether to add to `y` rather than overwrite it.
};

struct Kernels {
  // For a unary function, pass `a` as `b` too. An element's result doesn't
  // depend on its position in the array.
  using Elementwise = void (*)(const float* a, const float* b, float* y,
                               int64_t count);

  const char* name;
  // Adds each tap's [in] times its weights [in, out] to the row.
  void (*matrix)(const ProductArgs<float>&);
  // Adds each tap's [out] times its weights [out], element by element.
  void (*depthwise)(const ProductArgs<float>&);
  Elementwise add, sub, mul, div, max, min;
  Elementwise sqrt, exp, log, sigmoid, tanh, erf;
  // Booleans are held as i64.
  void (*less)(const float* a, const float* b, int64_t* y, int64_t count);
  void (*select)(const int64_t* truths, const float* a, const float* b,
                 float* y, int64_t count);
  // Between f16 and f32.
  void (*from_half)(const void* x, void* y, int64_t count);
  void (*to_half)(const void* x, void* y, int64_t count);
  // Between bf16 and f32.
  void (*from_bfloat)(const void* x, void* y, int64_t count);
  void (*to_bfloat)(const void* x, void* y, int64_t count);
};

extern const Kernels kBaselineKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

}  // namespace tilewright
