#include "backend/host/arithmetic.h"
#include "backend/host/kernels.h"

namespace tilewright::host {
namespace {

// For each index, where its row starts in the table.
absl::StatusOr<std::vector<int64_t>> RowStarts(const Tensor& table,
                                               const Tensor& indices) {
  const AroundAxis rows(table.shape(), 1);
  std::vector<int64_t> starts = indices.ToInts();
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    const int64_t index = starts[i];
    if (index < -rows.size || index >= rows.size) {
      return Invalid("index ", index, " is out of range for an axis of size ",
                     rows.size);
    }
    starts[i] = rows.At(i / indices.shape()[1],
                        index < 0 ? index + rows.size : index, 0);
  }
  return starts;
}

}  // namespace

absl::StatusOr<Tensors> Compute(const op::Gather&, Operands in,
                                const Dims& shape) {
  ABSL_ASSIGN_OR_RETURN(const auto starts, RowStarts(in[0], in[1]));
  Tensor out({in[0].dtype(), shape});
  int64_t next = 0;
  for (const int64_t start : starts) {
    for (int64_t i = 0; i < shape[2]; ++i)
      out.Set(next++, in[0].Get(start + i));
  }
  return Tensors{out};
}

absl::StatusOr<Tensors> Compute(const op::Scatter& op, Operands in,
                                const Dims& shape) {
  ABSL_ASSIGN_OR_RETURN(const auto starts, RowStarts(in[0], in[1]));
  Tensor out = Tensor::FromBytes(in[0].type(), in[0].bytes());
  int64_t next = 0;
  for (const int64_t start : starts) {
    for (int64_t at = start; at < start + shape[2]; ++at) {
      const Scalar update = in[2].Get(next++);
      out.Set(at,
              op.fn ? Apply(*op.fn, out.dtype(), out.Get(at), update) : update);
    }
  }
  return Tensors{out};
}

absl::StatusOr<Tensors> Compute(const op::Receive&, Operands in,
                                const Dims& shape) {
  const Tensor table = in[0].Reshaped({1, in[0].shape()[0], Product(shape)});
  ABSL_ASSIGN_OR_RETURN(const Tensors slot,
                        Compute(op::Gather(), {table, in[1].Reshaped({1, 1})},
                                {1, 1, Product(shape)}));
  return Tensors{slot[0].Reshaped(shape)};
}

absl::StatusOr<Tensors> Compute(const op::Send&, Operands in,
                                const Dims& shape) {
  const Tensor table = in[0].Reshaped({1, shape[0], in[2].elements()});
  const Tensors operands = {table, in[1].Reshaped({1, 1}),
                            in[2].Reshaped({1, 1, in[2].elements()})};
  ABSL_ASSIGN_OR_RETURN(const Tensors updated,
                        Compute(op::Scatter(), operands, table.shape()));
  return Tensors{updated[0].Reshaped(shape)};
}

}  // namespace tilewright::host
