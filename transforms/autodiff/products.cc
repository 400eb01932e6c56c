#include "transforms/autodiff/products.h"

#include <utility>

#include "transforms/autodiff/elementwise.h"

namespace tilewright::autodiff {
namespace {

// Takes the gradient of a transformed operand back to the operand, but for the
// flip. Flipping both factors of a product flips its result.
ConvOutputAxis Undo(const ConvOperandAxis& axis) {
  return {.truncate_low = axis.pad_low,
          .truncate_high = axis.pad_high,
          .stride = axis.dilation,
          .pad_low = axis.truncate_low,
          .pad_high = axis.truncate_high};
}

// [a, groups * b, ...] becomes [b, groups * a, ...].
Value SwapBatchAndChannels(Value x, int64_t groups) {
  if (groups == 1) return MoveAxis(x, 0, 1);
  const Dims shape = x.shape();
  const DimSpan field = DimSpan(shape).subspan(2);
  const int64_t channels = shape[1] / groups;
  x = Reshape(x, Join({{shape[0], groups, channels}, field}));
  return Reshape(Transpose(x, Join({{2, 1, 0}, Range(3, x.rank())})),
                 Join({{channels, groups * shape[0]}, field}));
}

// [groups * out, in, ...] becomes [groups * in, out, ...].
Value SwapChannels(Value w, int64_t groups) {
  if (groups == 1) return MoveAxis(w, 0, 1);
  const Dims shape = w.shape();
  const DimSpan kernel = DimSpan(shape).subspan(2);
  const int64_t outs = shape[0] / groups;
  w = Reshape(w, Join({{groups, outs, shape[1]}, kernel}));
  return Reshape(MoveAxis(w, 1, 2), Join({{groups * shape[1], outs}, kernel}));
}

Values FactorGradients(const op::Conv& conv, const Site& site, Value x, Value w,
                       Value g) {
  op::Conv for_input{conv.groups};
  op::Conv for_weight{conv.groups};
  for (int i = 0; i < std::ssize(conv.axes); ++i) {
    auto [input, kernel, output] = conv.axes[i];
    // Takes the result's gradient back to that of the whole product.
    ConvOperandAxis product{.truncate_low = output.pad_low,
                            .truncate_high = output.pad_high,
                            .dilation = output.stride,
                            .pad_low = output.truncate_low};
    if (product.TruncatedSize(g.dim(i + 2)) == 0 ||
        input.TruncatedSize(x.dim(i + 2)) == 0) {
      return {};
    }
    const int64_t reach = kernel.TransformedSize(w.dim(i + 2)) - 1;
    product.pad_high = input.TransformedSize(x.dim(i + 2)) - reach -
                       product.TransformedSize(g.dim(i + 2));

    ConvAxis axis{input, product, Undo(kernel)};
    axis.input.flip = input.flip != kernel.flip;
    axis.kernel.flip = kernel.flip;
    for_weight.axes.push_back(axis);

    product.pad_low += reach;
    product.pad_high += reach;
    product.flip = input.flip;
    kernel.flip = kernel.flip == input.flip;
    for_input.axes.push_back({product, kernel, Undo(input)});
  }
  Builder& builder = site.builder();
  Values gradients(2);
  if (site.wants(1)) {
    const Value swapped = builder.Add(
        for_weight, {SwapBatchAndChannels(x, conv.groups), MoveAxis(g, 0, 1)});
    gradients[1] = MoveAxis(swapped, 0, 1);
  }
  if (site.wants(0)) {
    gradients[0] = builder.Add(for_input, {g, SwapChannels(w, conv.groups)});
  }
  return gradients;
}

Values FactorGradients(const op::Matmul& matmul, const Site& site, Value a,
                       Value b, Value g) {
  Builder& builder = site.builder();
  Values gradients(2);
  if (site.wants(1)) gradients[1] = builder.Add(matmul, {MoveAxis(a, 1, 2), g});
  if (site.wants(0)) gradients[0] = builder.Add(matmul, {g, MoveAxis(b, 1, 2)});
  return gradients;
}

template <typename Attrs>
Values ProductGradients(Attrs attrs, const Site& site) {
  const Value a = site.operands[0];
  const Value b = site.operands[1];
  const op::Map epilogue{std::exchange(attrs.epilogue, {})};
  Values gradients = site.gradients;
  if (!epilogue.expr.empty()) {
    Site after = site;
    after.operands.erase(after.operands.begin());
    after.operands[0] = site.builder().Add(attrs, {a, b});
    after.varies.erase(after.varies.begin());
    after.varies[0] = site.varies[0] || site.varies[1];
    gradients = Backward(epilogue, after);
    if (!site.builder().ok()) return {};
  }
  const Value g = std::exchange(gradients[0], Value());
  gradients.insert(gradients.begin(), Value());
  if (IsZero(g)) return gradients;
  // The product of fp8 factors is wider than they are.
  const Values factors =
      FactorGradients(attrs, site, Cast(a, g.dtype()), Cast(b, g.dtype()), g);
  for (size_t i = 0; i < factors.size(); ++i) {
    if (!IsZero(factors[i])) gradients[i] = Cast(factors[i], a.dtype());
  }
  return gradients;
}

}  // namespace

Values Backward(const op::Conv& conv, const Site& site) {
  return ProductGradients(conv, site);
}

Values Backward(const op::Matmul& matmul, const Site& site) {
  return ProductGradients(matmul, site);
}

}  // namespace tilewright::autodiff
