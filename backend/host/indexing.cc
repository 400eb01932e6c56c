#include <algorithm>
#include <optional>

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

// Where an element of a slice lies in the whole tensor, unless it is outside.
std::optional<int64_t> PositionOf(int64_t element,
                                  absl::Span<const Slicing> slicings,
                                  Operands indices) {
  Poll();
  for (size_t i = slicings.size(); i-- > 0;) {
    const Slicing& slicing = slicings[i];
    const AroundAxis whole(slicing.shape, slicing.axis);
    const int64_t along = element / whole.inner % slicing.size + slicing.first +
                          indices[i].Get(0).ToInt() * slicing.step;
    if (along < 0 || along >= whole.size) return std::nullopt;
    element = whole.At(element / whole.inner / slicing.size, along,
                       element % whole.inner);
  }
  return element;
}

}  // namespace

absl::StatusOr<Tensors> Compute(const op::Gather&, Operands in,
                                const Dims& shape) {
  ABSL_ASSIGN_OR_RETURN(const auto starts, RowStarts(in[0], in[1]));
  Tensor out({in[0].dtype(), shape});
  int64_t next = 0;
  for (const int64_t start : starts) {
    Poll();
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
    Poll();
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

Tensor Compute(const op::Blank& op, Operands, const Dims&) {
  return Tensor(op.type);
}

Tensor Compute(const op::Load& op, Operands in, const Dims& shape) {
  Tensor slice({in[0].dtype(), shape});
  for (int64_t i = 0; i < slice.elements(); ++i) {
    if (const auto at = PositionOf(i, op.slicings, in.subspan(1)))
      slice.Set(i, in[0].Get(*at));
  }
  return slice;
}

Tensor Compute(const op::Store& op, Operands in, const Dims&) {
  Tensor whole(in[0].type());
  std::copy_n(in[0].data(), whole.type().bytes(), whole.mutable_data());
  for (int64_t i = 0; i < in[1].elements(); ++i) {
    if (const auto at = PositionOf(i, op.slicings, in.subspan(2)))
      whole.Set(*at, in[1].Get(i));
  }
  return whole;
}

absl::StatusOr<Tensors> Compute(const op::StoreRows&, Operands in,
                                const Dims& shape) {
  const int64_t width = in[2].shape()[2];
  const Tensor table = in[0].Reshaped({1, in[0].elements() / width, width});
  ABSL_ASSIGN_OR_RETURN(
      const Tensors updated,
      Compute(op::Scatter(), {table, in[1], in[2]}, table.shape()));
  return Tensors{updated[0].Reshaped(shape)};
}

}  // namespace tilewright::host
