// How a tile multiplies the operands of a conv or matmul: which mode of its
// matrix unit does it, and what must be unpacked first. The planner, the clock
// and the simulator all ask here.
#pragma once

#include <array>
#include <cstdint>

#include "ir/packing.h"

namespace tilewright {

class MatrixMode;
class Target;

// With this many passes, a product keeps all of its operands' bits.
inline constexpr int64_t kExactPasses = 4;

struct MatrixUse {
  const MatrixMode* mode = nullptr;  // Null if no mode can do it.
  // Whether the mode reads each operand as it is stored.
  std::array<bool, 2> reads = {true, true};
  // What the other operands are unpacked to.
  DType unpacked = DType::kF32;
  // Where floats multiply integers, this is ExactTerms. Otherwise it is zero.
  int64_t exact_terms = 0;
  // How often the unit goes over each product, which divides the mode's rate.
  int64_t passes = 1;
  // Whether a bf16 mode multiplies f32, as sums of three bf16 pieces.
  bool splits = false;
};

// `type` is what the operands unpack to. Packed integers take the fastest mode
// that is exact for them, which may be one of floats with f32 partial sums.
// `passes` is as in vertex::Conv.
MatrixUse MatrixUseOf(const Target& target, DType type, DType partials,
                      const Unpackings& unpack, int64_t passes = 0);

// Whether the matrix unit multiplies a few bits at a time, in several passes.
bool HasPasses(const Target& target);
// Whether it holds a block of weights, as an IPU's does.
bool IsStationary(const Target& target);

// The same for the vector unit, which reads nothing packed.
MatrixUse VectorUseOf(DType type, const Unpackings& unpack);

// How many products of packed integers an f32 can sum exactly. The sums must
// then move on to an i32. It is zero for any other operands.
int64_t ExactTerms(const Unpackings& unpack);

// Whether some matrix mode reads a block format. The tile then converts to and
// from it as it stores and loads.
bool HasModeFor(const Target& target, Packing format);

}  // namespace tilewright
