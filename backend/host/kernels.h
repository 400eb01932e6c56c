// The host evaluator's kernels. `shape` is that of the op's first result.

#pragma once

#include <vector>

#include "absl/types/span.h"
#include "ir/ops.h"
#include "support/interrupt.h"
#include "support/status.h"

namespace tilewright::host {

using Operands = absl::Span<const Tensor>;
using Tensors = std::vector<Tensor>;

// A kernel can take minutes, so its loops call Poll. After Ctrl-C that throws
// Interrupted, which the evaluator turns into a status.
struct Interrupted {};
inline void Poll() {
  if (IsInterrupted()) throw Interrupted();
}

// elementwise.cc
Tensor Compute(const op::Map& op, Operands in, const Dims& shape);

// reductions.cc
Tensor Compute(const op::Reduce& op, Operands in, const Dims& shape);
Tensor Compute(const op::Window& op, Operands in, const Dims& shape);
Tensor Compute(const op::Scan& op, Operands in, const Dims& shape);

// custom.cc
absl::StatusOr<Tensors> Compute(const op::Custom& op, Operands in,
                                const Dims& shape);

// products.cc
Tensor Compute(const op::Conv& op, Operands in, const Dims& shape);
Tensor Compute(const op::Matmul& op, Operands in, const Dims& shape);

// packing.cc
Tensors Compute(const op::Pack& op, Operands in, const Dims& shape);
Tensor Compute(const op::Unpack& op, Operands in, const Dims& shape);

// views.cc
Tensor Compute(const op::Reshape& op, Operands in, const Dims& shape);
Tensor Compute(const op::Permute& op, Operands in, const Dims& shape);
Tensor Compute(const op::Slice& op, Operands in, const Dims& shape);
Tensor Compute(const op::Reverse& op, Operands in, const Dims& shape);
Tensor Compute(const op::Broadcast& op, Operands in, const Dims& shape);
Tensor Compute(const op::Pad& op, Operands in, const Dims& shape);
Tensor Compute(const op::Concat& op, Operands in, const Dims& shape);
Tensors Compute(const op::Split& op, Operands in, const Dims& shape);
// The axes of `x` reordered as in numpy's transpose.
Tensor Transposed(const Tensor& x, const Dims& sources);

// indexing.cc
absl::StatusOr<Tensors> Compute(const op::Gather& op, Operands in,
                                const Dims& shape);
absl::StatusOr<Tensors> Compute(const op::Scatter& op, Operands in,
                                const Dims& shape);
absl::StatusOr<Tensors> Compute(const op::Receive& op, Operands in,
                                const Dims& shape);
absl::StatusOr<Tensors> Compute(const op::Send& op, Operands in,
                                const Dims& shape);
Tensor Compute(const op::Blank& op, Operands in, const Dims& shape);
Tensor Compute(const op::Load& op, Operands in, const Dims& shape);
Tensor Compute(const op::Store& op, Operands in, const Dims& shape);
absl::StatusOr<Tensors> Compute(const op::StoreRows& op, Operands in,
                                const Dims& shape);

// selection.cc
Tensors Compute(const op::Sort& op, Operands in, const Dims& shape);
Tensor Compute(const op::Compress& op, Operands in, const Dims& shape);
Tensors Compute(const op::Unique& op, Operands in, const Dims& shape);
Tensor Compute(const op::NonMaxSuppression& op, Operands in, const Dims& shape);

// A shape as the sizes before, along and after one axis.
struct AroundAxis {
  AroundAxis(DimSpan shape, int64_t axis)
      : outer(Product(shape.first(axis))),
        size(shape[axis]),
        inner(Product(shape.subspan(axis + 1))) {}

  int64_t At(int64_t o, int64_t k, int64_t i) const {
    return (o * size + k) * inner + i;
  }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace tilewright::host
