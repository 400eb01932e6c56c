#include <numeric>
#include <utility>

#include "backend/host/kernels.h"

namespace tilewright::host {
namespace {

// Where each position of some shape lies in a tensor, in elements.
struct Walk {
  int64_t start = 0;
  Dims strides;

  int64_t At(const Dims& position) const {
    return std::inner_product(position.begin(), position.end(), strides.begin(),
                              start);
  }
};

Walk Whole(const Tensor& x) { return {0, RowMajorStrides(x.shape())}; }

Walk Sliced(const Tensor& x, const op::Slice& slice) {
  Walk walk = Whole(x);
  walk.start = walk.At(slice.starts);
  for (size_t d = 0; d < slice.steps.size(); ++d) {
    walk.strides[d] *= slice.sizes[d] > 1 ? slice.steps[d] : 0;
  }
  return walk;
}

template <typename T>
void CopyAs(Dims rows, const Tensor& from, const Walk& read, Tensor& to,
            const Walk& write) {
  const int64_t length = rows.empty() ? 1 : std::exchange(rows.back(), 1);
  const int64_t read_step = rows.empty() ? 0 : read.strides.back();
  const int64_t write_step = rows.empty() ? 0 : write.strides.back();
  Dims row(rows.size());
  for (bool more = true; more; more = NextIndex(rows, row)) {
    Poll();
    const T* source = reinterpret_cast<const T*>(from.data()) + read.At(row);
    T* target = reinterpret_cast<T*>(to.mutable_data()) + write.At(row);
    for (int64_t i = 0; i < length; ++i) {
      target[i * write_step] = source[i * read_step];
    }
  }
}

void Copy(const Dims& shape, const Tensor& from, const Walk& read, Tensor& to,
          const Walk& write) {
  if (Product(shape) == 0) return;
  const int64_t bytes = BytesOf(from.dtype());
  const auto copy = bytes == 1   ? CopyAs<uint8_t>
                    : bytes == 2 ? CopyAs<uint16_t>
                    : bytes == 4 ? CopyAs<uint32_t>
                                 : CopyAs<uint64_t>;
  copy(shape, from, read, to, write);
}

Tensor Read(const Tensor& x, const Walk& walk, const Dims& shape) {
  Tensor out({x.dtype(), shape});
  Copy(shape, x, walk, out, Whole(out));
  return out;
}

}  // namespace

Tensor Transposed(const Tensor& x, const Dims& sources) {
  const Permutation from = Permutation::ComesFrom(sources).value();
  return Read(x, {0, from.Apply(Whole(x).strides)}, from.Apply(x.shape()));
}

Tensor Compute(const op::Reshape&, Operands in, const Dims& shape) {
  return in[0].Reshaped(shape);
}

Tensor Compute(const op::Permute& op, Operands in, const Dims&) {
  return Transposed(in[0], op.from.sources());
}

Tensor Compute(const op::Slice& op, Operands in, const Dims& shape) {
  return Read(in[0], Sliced(in[0], op), shape);
}

Tensor Compute(const op::Reverse& op, Operands in, const Dims& shape) {
  Walk walk = Whole(in[0]);
  for (const int64_t axis : op.axes) {
    walk.start += (shape[axis] - 1) * walk.strides[axis];
    walk.strides[axis] *= -1;
  }
  return Read(in[0], walk, shape);
}

Tensor Compute(const op::Broadcast&, Operands in, const Dims& shape) {
  if (in[0].elements() == 1) {
    return Read(in[0], {0, {0}}, {Product(shape)}).Reshaped(shape);
  }
  Walk walk = Whole(in[0]);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (in[0].shape()[d] == 1) walk.strides[d] = 0;
  }
  return Read(in[0], walk, shape);
}

Tensor Compute(const op::Pad& op, Operands in, const Dims& shape) {
  Tensor out = Read(Tensor(op.value), {0, Dims(shape.size())}, shape);
  Copy(in[0].shape(), in[0], Whole(in[0]), out,
       Sliced(out, SliceOf(op, in[0].shape())));
  return out;
}

Tensor Compute(const op::Concat& op, Operands in, const Dims& shape) {
  Tensor out({in[0].dtype(), shape});
  for (size_t i = 0; i < in.size(); ++i) {
    Copy(in[i].shape(), in[i], Whole(in[i]), out,
         Sliced(out, SliceOf(op.tiling.windows()[i])));
  }
  return out;
}

Tensors Compute(const op::Split& op, Operands in, const Dims&) {
  Tensors parts;
  for (const Box& window : op.tiling.windows()) {
    parts.push_back(Compute(SliceOf(window), in, window.sizes));
  }
  return parts;
}

}  // namespace tilewright::host
