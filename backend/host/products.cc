#include <optional>

#include "backend/host/kernels.h"

namespace tilewright::host {
namespace {

// Which element of an operand stands at `position` after the operand is
// truncated, dilated, padded and flipped. None where that is an inserted zero.
std::optional<int64_t> SourceOf(const ConvOperandAxis& axis, int64_t size,
                                int64_t position) {
  if (axis.flip) position = axis.TransformedSize(size) - 1 - position;
  position -= axis.pad_low;
  if (position < 0 || position % axis.dilation != 0 ||
      position / axis.dilation >= axis.TruncatedSize(size)) {
    return std::nullopt;
  }
  return position / axis.dilation + axis.truncate_low;
}

// An input position and a kernel position whose product adds to an output.
struct Tap {
  int64_t input;
  int64_t kernel;
};

std::vector<Tap> TapsOf(const op::Conv& op, Operands in, const Dims& field,
                        const Dims& position) {
  std::vector<Tap> taps = {{0, 0}};
  for (size_t d = 0; d < op.axes.size(); ++d) {
    const auto& [input, kernel, output] = op.axes[d];
    if (position[d] < output.pad_low ||
        position[d] >= field[d] - output.pad_high) {
      return {};
    }
    const int64_t start =
        (position[d] - output.pad_low) * output.stride + output.truncate_low;
    const int64_t input_size = in[0].shape()[d + 2];
    const int64_t kernel_size = in[1].shape()[d + 2];
    std::vector<Tap> next;
    for (int64_t k = 0; k < kernel.TransformedSize(kernel_size); ++k) {
      const auto from_input = SourceOf(input, input_size, start + k);
      const auto from_kernel = SourceOf(kernel, kernel_size, k);
      if (!from_input || !from_kernel) continue;
      for (const Tap& tap : taps) {
        next.push_back({tap.input * input_size + *from_input,
                        tap.kernel * kernel_size + *from_kernel});
      }
    }
    taps = std::move(next);
  }
  return taps;
}

// Floats are summed as doubles, and integers modulo 2^64.
template <typename T>
std::vector<T> Read(const Tensor& x) {
  if constexpr (std::is_same_v<T, double>) {
    return x.ToDoubles();
  } else {
    const std::vector<int64_t> values = x.ToInts();
    return {values.begin(), values.end()};
  }
}

Tensor Write(const TensorType& type, const std::vector<double>& sums) {
  return Tensor::FromDoubles(type, sums);
}
Tensor Write(const TensorType& type, const std::vector<uint64_t>& sums) {
  return Tensor::FromInts(type, std::vector<int64_t>(sums.begin(), sums.end()));
}

// out[n] += row[k] * matrix[k, n].
template <typename T>
void AddProduct(const T* row, const T* matrix, int64_t k, int64_t n, T* out) {
  for (int64_t i = 0; i < k; ++i) {
    const T factor = row[i];
    for (int64_t j = 0; j < n; ++j) out[j] += factor * matrix[i * n + j];
  }
}

template <typename T>
Tensor Convolve(const op::Conv& op, Operands in, const Dims& shape) {
  const int64_t batch = shape[0];
  const int64_t groups = op.groups;
  const int64_t ins = in[1].shape()[1];
  const int64_t outs = shape[1] / groups;
  const Dims field(shape.begin() + 2, shape.end());
  const int64_t inputs = AroundAxis(in[0].shape(), 1).inner;
  const int64_t kernel = AroundAxis(in[1].shape(), 1).inner;
  const int64_t outputs = Product(field);
  // Channels go last, so that the inner loops run along memory.
  const std::vector<T> x = Read<T>(
      Transposed(in[0].Reshaped({batch, groups, ins, inputs}), {0, 3, 1, 2}));
  const std::vector<T> w = Read<T>(
      Transposed(in[1].Reshaped({groups, outs, ins, kernel}), {3, 0, 2, 1}));
  std::vector<T> sums(Product(shape));
  Dims position(field.size());
  for (int64_t o = 0; o < outputs; ++o, NextIndex(field, position)) {
    for (const Tap& tap : TapsOf(op, in, field, position)) {
      Poll();
      for (int64_t b = 0; b < batch; ++b) {
        for (int64_t g = 0; g < groups; ++g) {
          AddProduct(x.data() + ((b * inputs + tap.input) * groups + g) * ins,
                     w.data() + (tap.kernel * groups + g) * ins * outs, ins,
                     outs,
                     sums.data() + ((b * outputs + o) * groups + g) * outs);
        }
      }
    }
  }
  const TensorType type{ProductType(in[0].dtype()), {batch, outputs, shape[1]}};
  return Transposed(Write(type, sums), {0, 2, 1}).Reshaped(shape);
}

template <typename T>
Tensor Multiply(Operands in, const Dims& shape) {
  const std::vector<T> a = Read<T>(in[0]);
  const std::vector<T> b = Read<T>(in[1]);
  const int64_t k = in[0].shape()[2];
  const int64_t n = shape[2];
  std::vector<T> sums(Product(shape));
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    Poll();
    AddProduct(a.data() + row * k, b.data() + row / shape[1] * k * n, k, n,
               sums.data() + row * n);
  }
  return Write({ProductType(in[0].dtype()), shape}, sums);
}

// The operands with the first two unpacked, and no scales or zero points.
Tensors Unpacked(const Unpackings& unpack, Operands in) {
  Tensors plain(in.begin(), in.end() - unpack.count());
  for (const size_t i : {0, 1}) {
    const std::optional<Unpacking>& how = unpack[i];
    if (!how) continue;
    Tensors parts = {in[i]};
    std::ranges::copy(unpack.GroupedIn(in, i), std::back_inserter(parts));
    plain[i] = Compute(op::Unpack{*how}, parts, in[i].shape());
  }
  return plain;
}

Tensor Finish(const Expr& epilogue, const Tensor& product, Operands in) {
  if (epilogue.empty()) return product;
  Tensors args = {product};
  args.insert(args.end(), in.begin() + 2, in.end());
  return Compute(op::Map{epilogue}, args, product.shape());
}

}  // namespace

Tensor Compute(const op::Conv& op, Operands in, const Dims& shape) {
  const Tensors plain = Unpacked(op.unpack, in);
  return Finish(op.epilogue,
                IsFloat(plain[0].dtype())
                    ? Convolve<double>(op, plain, shape)
                    : Convolve<uint64_t>(op, plain, shape),
                plain);
}

Tensor Compute(const op::Matmul& op, Operands in, const Dims& shape) {
  const Tensors plain = Unpacked(op.unpack, in);
  return Finish(op.epilogue,
                IsFloat(plain[0].dtype()) ? Multiply<double>(plain, shape)
                                          : Multiply<uint64_t>(plain, shape),
                plain);
}

}  // namespace tilewright::host
