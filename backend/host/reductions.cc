#include "backend/host/arithmetic.h"
#include "backend/host/kernels.h"

namespace tilewright::host {
namespace {

class Accumulator {
 public:
  Accumulator(Fn fn, DType type)
      : fn_(fn), type_(type), total_(IdentityOf(fn, type).Cast(Wide())) {}

  void Add(Scalar x) {
    Poll();
    total_ = Apply(fn_, Wide(), total_, x.Cast(Wide()));
  }
  Scalar total() const { return total_.Cast(type_); }

 private:
  DType Wide() const { return IsFloat(type_) ? DType::kF64 : type_; }

  Fn fn_;
  DType type_;
  Scalar total_;
};

}  // namespace

Tensor Compute(const op::Window& op, Operands in, const Dims& shape) {
  const Tensor& x = in[0];
  const Dims strides = RowMajorStrides(x.shape());
  Tensor out({x.dtype(), shape});
  Dims position(shape.size());
  Dims tap(shape.size());
  const int64_t taps = Product(op.sizes);
  for (int64_t i = 0; i < out.elements(); ++i, NextIndex(shape, position)) {
    Accumulator accumulator(op.fn, x.dtype());
    for (int64_t t = 0; t < taps; ++t, NextIndex(op.sizes, tap)) {
      int64_t at = 0;
      for (size_t d = 0; d < shape.size(); ++d) {
        at += (position[d] * op.strides[d] + tap[d] * op.dilations[d]) *
              strides[d];
      }
      accumulator.Add(x.Get(at));
    }
    out.Set(i, accumulator.total());
  }
  return out;
}

Tensor Compute(const op::Reduce& op, Operands in, const Dims& shape) {
  const Dims ones(shape.size(), 1);
  op::Window whole{op.fn, ones, ones, ones};
  for (const int64_t axis : op.axes) whole.sizes[axis] = in[0].shape()[axis];
  const Tensor terms = op.prologue.empty()
                           ? in[0]
                           : Compute(op::Map{op.prologue}, in, in[0].shape());
  const Tensor total = Compute(whole, {terms}, shape);
  return op.epilogue.empty() ? total
                             : Compute(op::Map{op.epilogue}, {total}, shape);
}

Tensor Compute(const op::Scan& op, Operands in, const Dims& shape) {
  const AroundAxis x(shape, op.axis);
  Tensor out(in[0].type());
  for (int64_t o = 0; o < x.outer; ++o) {
    for (int64_t i = 0; i < x.inner; ++i) {
      Accumulator accumulator(op.fn, out.dtype());
      for (int64_t k = 0; k < x.size; ++k) {
        accumulator.Add(in[0].Get(x.At(o, k, i)));
        out.Set(x.At(o, k, i), accumulator.total());
      }
    }
  }
  return out;
}

}  // namespace tilewright::host
