// A vertex's operands, which are strided blocks in a tile's memory, and helpers
// that copy them to and from dense arrays.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "backend/program/nest.h"
#include "ir/shape.h"
#include "simulator/chip/strided_copy.h"

namespace tilewright {

// A block's type and strides. Most blocks of a step share one of a few.
struct Geometry {
  Geometry(TensorType type, Dims strides);

  TensorType type;
  Dims strides;
  Dims dense;  // Strides in the same order, with no gaps.
  int64_t elements;
  Dims whole_strides;  // Row-major strides of the whole tensor.
};

struct Operand {
  std::byte* data;
  const Geometry* geometry;
  // Where the block starts in its tensor: along a table's rows, or along a
  // vector.
  int64_t first = 0;
  int64_t position = 0;  // Row-major index of its first element in the tensor.
  // Where in `data` a block of elements under 8 bits starts. A vertex never
  // sees one: it is handed a copy, with an element in each byte.
  int64_t bit = 0;
  // Whether other tiles read these very bytes, as they heard one multicast.
  // Within a step, `position` then tells the blocks of one geometry apart.
  bool is_shared = false;

  DType dtype() const { return geometry->type.dtype; }
  const Dims& sizes() const { return geometry->type.shape; }
  int64_t elements() const { return geometry->elements; }
};
using Operands = absl::Span<const Operand>;

// An arena of host memory for temporaries. It stands for a tile's registers.
class Scratch {
 public:
  // Uninitialised, aligned for any vector, and valid until Reset.
  std::byte* Bytes(int64_t count) {
    const size_t lines = count / sizeof(Line) + 1;
    if (used_ + lines > chunk_.size()) Grow(lines);
    return chunk_[std::exchange(used_, used_ + lines)].bytes.data();
  }
  template <typename T>
  T* Array(int64_t count) {
    return reinterpret_cast<T*>(Bytes(count * sizeof(T)));
  }
  void Reset() {
    used_ = 0;
    outgrown_.clear();
  }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  void Grow(size_t lines);

  std::vector<Line> chunk_;
  std::vector<std::vector<Line>> outgrown_;  // They may still be in use.
  size_t used_ = 0;
};

// Returns the loops that copy the operand, broadcast along its axes of size
// one, to an array of `sizes` with the strides `dense`.
Nest NestFrom(const Operand& operand, const Dims& sizes, const Dims& dense);

// Copies blocks with the geometry of `like` to and from such a dense array.
class DenseForm {
 public:
  DenseForm(const Operand& like, const Dims& sizes, const Dims& dense);
  DenseForm(const Operand& like, const Dims& dense)
      : DenseForm(like, like.sizes(), dense) {}

  // Whether the blocks are already in that form, and need no copy.
  bool is_same() const { return nest_.empty(); }

  // Gives the block itself, or a copy.
  const std::byte* Read(const Operand& block, Scratch& scratch) const {
    if (is_same()) return block.data;
    std::byte* copy = scratch.Bytes(bytes_);
    StridedCopy(nest_, width_, block.data, copy);
    return copy;
  }
  void Write(const std::byte* array, const Operand& block) const;

 private:
  int64_t width_;
  int64_t bytes_;
  Nest nest_;
};

}  // namespace tilewright
