// A block in a tile's memory, as a vertex sees it, and dense copies of it.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/nest.h"
#include "ir/shape.h"

namespace tilewright {

// Most blocks of a step share one of a few of these.
struct Geometry {
  Geometry(TensorType type, Dims strides);

  TensorType type;
  Dims strides;
  Dims dense;  // Strides in the same order, with no gaps.
  int64_t elements;
  Dims whole_strides;  // Row-major, in the tensor that it is a block of.
};

struct Operand {
  std::byte* data;
  const Geometry* geometry;
  // Where the block starts in its tensor: along a table's rows, or along a
  // vector.
  int64_t first = 0;
  int64_t position = 0;  // The row-major index there of its first element.

  DType dtype() const { return geometry->type.dtype; }
  const Dims& sizes() const { return geometry->type.shape; }
  int64_t elements() const { return geometry->elements; }
};
using Operands = absl::Span<const Operand>;

// The host's working memory, which stands for a tile's registers.
class Scratch {
 public:
  // Uninitialised, and valid until Reset.
  std::byte* Bytes(int64_t count);
  template <typename T>
  T* Array(int64_t count) {
    return reinterpret_cast<T*>(Bytes(count * sizeof(T)));
  }
  void Reset() { used_ = 0; }

 private:
  std::vector<std::vector<std::byte>> slots_;
  size_t used_ = 0;
};

// From the operand, repeated along its axes of size one, to an array of `sizes`
// with the strides `dense`.
Nest NestFrom(const Operand& operand, const Dims& sizes, const Dims& dense);

// Whether the operand is that array already.
bool LiesAs(const Operand& operand, const Dims& sizes, const Dims& dense);

// The operand as that array: itself or a copy.
const std::byte* Gathered(const Operand& operand, const Dims& sizes,
                          const Dims& dense, Scratch& scratch);

// Writes an array with the strides `dense` into the operand.
void Scatter(const std::byte* array, const Dims& dense, const Operand& operand);

}  // namespace tilewright
