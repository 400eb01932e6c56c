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

// An 8-bit float type, for converting to and from it.
struct ByteFloat {
  int mantissa_bits;
  int bias;
  uint32_t largest;   // The code of its largest value.
  uint32_t overflow;  // These two take the value's sign.
  uint32_t nan;
  bool has_negative_zero;
};

inline constexpr int64_t kHalvesColumns = 16;

struct Kernels {
  // For a unary function, pass `a` as `b` too. An element's result doesn't
  // depend on its position in the array.
  using Elementwise = void (*)(const float* a, const float* b, float* y,
                               int64_t count);

  const char* name;
  // Adds each tap's [in] times its weights [in, out] to the row.
  void (*matrix)(const ProductArgs<float>&);
  // The same, rounding the sums to f16 after each `block` of a tap's terms.
  // `out` must be a multiple of kHalvesColumns.
  void (*matrix_in_halves)(const ProductArgs<float>&, int64_t block);
  // Adds each tap's [out] times its weights [out], element by element.
  void (*depthwise)(const ProductArgs<float>&);
  // Adds the rows of `x`, in order, to the one row `y`.
  void (*add_rows)(const float* x, int64_t rows, int64_t length, float* y);
  Elementwise add, sub, mul, div, max, min;
  Elementwise sqrt, exp, log, sigmoid, tanh, erf, round;
  // Booleans are held as i64.
  void (*less)(const float* a, const float* b, int64_t* y, int64_t count);
  void (*select)(const int64_t* truths, const float* a, const float* b,
                 float* y, int64_t count);
  // Between f16 and f32.
  void (*from_half)(const void* x, void* y, int64_t count);
  void (*to_half)(const void* x, void* y, int64_t count);
  void (*round_to_half)(float* x, int64_t count);
  // Between bf16 and f32.
  void (*from_bfloat)(const void* x, void* y, int64_t count);
  void (*to_bfloat)(const void* x, void* y, int64_t count);
  void (*to_byte_float)(const ByteFloat&, const float* x, uint8_t* y,
                        int64_t count);
  void (*from_byte_float)(const ByteFloat&, const uint8_t* x, float* y,
                          int64_t count);
  // Gives each value in units of the lowest of the `bits` bits that a block
  // float keeps, cut to the 24 bits below its group's exponent, and clamped.
  void (*to_block_units)(const float* x, const uint8_t* exponents, int bits,
                         float* y, int64_t count);
  // Writes each of `count` values `run` times.
  void (*repeat)(const float* x, int64_t run, float* y, int64_t count);

  // For integers of 32 bits or fewer. `sign` is the value of the type's sign
  // bit, or zero, and `mask` has all of its bits.
  void (*load_integers)(const void* x, int64_t width, int64_t sign, int64_t* y,
                        int64_t count);
  void (*store_integers)(const int64_t* x, int64_t width, int64_t mask, void* y,
                         int64_t count);
  void (*wrap)(int64_t* x, int64_t mask, int64_t sign, int64_t count);
  void (*codes_to_floats)(const uint8_t* x, int32_t sign, int32_t zero,
                          float* y, int64_t count);
  void (*integers_to_floats)(const int64_t* x, float* y, int64_t count);
  // Drops the fractions, or adds them to `y` without. It gives false, and then
  // `y` is of no use, if some value is NaN or too large for an i32.
  bool (*floats_to_integers)(const float* x, bool adds, int64_t* y,
                             int64_t count);
};

extern const Kernels kBaselineKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

}  // namespace tilewright
