#include "lowering/conv/geometry.h"

#include <algorithm>

#include "ir/product.h"

namespace tilewright {
namespace {

op::Permute Order(const Dims& sources) {
  return {Permutation::ComesFrom(sources).value()};
}

op::Slice All(const Dims& shape) {
  return SliceOf(Box{Dims(shape.size()), shape});
}

op::Pad NoPadding(size_t rank, DType dtype) {
  return {Dims(rank), Dims(rank), Dims(rank), Scalar::FromInt(dtype, 0)};
}

ConvGeometry MatmulGeometry(const Dims& a, const Dims& b, DType product) {
  return {.problem = {.sizes = {a[1], a[0], b[2], a[2]}},
          .input = {Order({1, 0, 2})},
          .output = {Order({1, 0, 2})},
          .to_output = {Order({1, 0, 2})},
          .padding = NoPadding(3, product)};
}

ConvGeometry ConvolutionGeometry(const op::Conv& conv, const TensorType& x,
                                 const Dims& w, const Dims& result) {
  const int64_t rank = x.rank();
  ConvGeometry geometry{
      .padding = NoPadding(rank, ProductType(conv.unpack.TypeOf(0, x.dtype)))};
  ConvProblem& problem = geometry.problem;
  op::Slice x_kept = All(x.shape);
  op::Pad x_padding = NoPadding(rank, x.dtype);
  if (conv.unpack.input) x_padding.value = conv.unpack.input->zero_code();
  op::Reverse x_flips;
  op::Slice x_used = All(x.shape);
  op::Slice w_kept = All(w);
  op::Reverse w_flips;
  Dims field;
  for (int axis = 0; axis < rank - 2; ++axis) {
    const auto& [input, kernel, output] = conv.axes[axis];
    const int at = axis + 2;
    x_kept.starts[at] = input.truncate_low;
    x_kept.sizes[at] = input.TruncatedSize(x.shape[at]);
    x_padding.low[at] = input.pad_low;
    x_padding.high[at] = input.pad_high;
    x_padding.interior[at] = input.dilation - 1;
    if (input.flip) x_flips.axes.push_back(at);
    w_kept.starts[at] = kernel.truncate_low;
    const int64_t taps = w_kept.sizes[at] = kernel.TruncatedSize(w[at]);
    if (kernel.flip) w_flips.axes.push_back(at);
    geometry.padding.low[at] = output.pad_low;
    geometry.padding.high[at] = output.pad_high;
    field.push_back(result[at] - output.pad_low - output.pad_high);
    if (x_kept.sizes[at] == 0 || field.back() == 0) return {.all_zero = true};

    // Zeros before the kernel just start it later. With one tap, the elements
    // that the stride skips need not be sent.
    x_used.starts[at] =
        output.truncate_low + (kernel.flip ? kernel.pad_high : kernel.pad_low);
    x_used.steps[at] = taps == 1 ? output.stride : 1;
    problem.strides.push_back(taps == 1 ? 1 : output.stride);
    problem.dilations.push_back(taps == 1 ? 1 : kernel.dilation);
    x_used.sizes[at] = problem.InputSpan(axis, field.back(), taps);
    if (x_used.steps[at] > 1 || input.dilation > 1 || input.flip)
      problem.gapped_axes.push_back(axis);
    const int64_t last =
        x_used.starts[at] + (x_used.sizes[at] - 1) * x_used.steps[at];
    const int64_t before = input.flip ? input.pad_high : input.pad_low;
    const int64_t after = before + (x_kept.sizes[at] - 1) * input.dilation;
    const int64_t reach =
        std::min(last, after) - std::max(x_used.starts[at], before);
    problem.zeros.push_back(std::max<int64_t>(
        0, x_used.sizes[at] - 1 -
               reach / std::max(x_used.steps[at], input.dilation)));
  }

  const int64_t batch = x.shape[0];
  const int64_t groups = conv.groups;
  const int64_t outs = w[0] / groups;
  const DimSpan taps = DimSpan(w_kept.sizes).subspan(2);
  problem.sizes = Join({{batch}, field, {groups, outs, w[1]}, taps});
  const Dims spatial = Range(3, rank + 1);
  const op::Permute channels_last = Order(Join({{0}, spatial, {1, 2}}));
  geometry.input = {x_kept,
                    x_padding,
                    x_flips,
                    x_used,
                    op::Reshape{Join({{batch, groups, w[1]},
                                      DimSpan(x_used.sizes).subspan(2)})},
                    channels_last};
  geometry.weights = {w_kept, w_flips,
                      op::Reshape{Join({{groups, outs, w[1]}, taps})},
                      Order(Join({spatial, {0, 2, 1}}))};
  geometry.output = {op::Permute{channels_last.from.Inverse()},
                     op::Reshape{Join({{batch, w[0]}, field})}};
  geometry.to_output = {op::Reshape{Join({{batch, groups, outs}, field})},
                        channels_last};
  return geometry;
}

}  // namespace

ConvGeometry GeometryOf(const Graph& graph, const Op& op) {
  const TensorType& x = graph.type(op.operands[0]);
  const Dims& w = graph.type(op.operands[1]).shape;
  const auto* conv = op.As<op::Conv>();
  return conv != nullptr
             ? ConvolutionGeometry(*conv, x, w, graph.type(op.results[0]).shape)
             : MatmulGeometry(x.shape, w, ProductType(FactorTypeOf(graph, op)));
}

}  // namespace tilewright
